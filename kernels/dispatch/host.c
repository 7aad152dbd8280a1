/* The host: selection as in runtime/selection.py, and a call into the driver. */

static double predicted(const model *t, double m, double n, double batch, double k) {
    const double filled = ceil(m / t->tile_m) * ceil(n / t->tile_n) * (batch * t->split_k / t->slots);
    const double whole = ceil(filled - 1e-9), steps = ceil(k / (t->depth_u * t->split_k));
    const double tiles = (whole - t->shared * (whole - filled)) * (t->per_wave + t->per_step * steps);
    const double memory = t->per_input * (batch * k * (m + n)) + t->per_output * (batch * m * n);
    return t->launch + (t->in_turn ? tiles + memory : hypot(tiles, memory));
}

/* The solution that was tuned for this size, or NULL. */
static const solution *host_tuned(const table *t, const gemmsmith_call *call) {
    const int64_t key[] = {call->m, call->n, call->batch, call->k};
    const row *exact = find_row(t, key, 4);
    if (exact) return t->solution + exact->solution;
    for (size_t at = 0; at < t->intervals; at++) {
        const interval *i = t->interval + at;
        if (i->m == call->m && i->k == call->k && i->batch == call->batch && i->first <= call->n && call->n <= i->last)
            return t->solution + i->solution;
    }
    return NULL;
}

static const solution *host_choice(const table *t, const gemmsmith_call *call) {
    const solution *tuned = host_tuned(t, call);
    if (tuned) return tuned;
    const solution *best = t->solution + t->solutions - 1;
    double least = INFINITY;
    for (const solution *s = t->solution; s < t->solution + t->solutions; s++) {
        const double seconds = s->time.slots ? predicted(&s->time, call->m, call->n, call->batch, call->k) : INFINITY;
        if (seconds < least) least = seconds, best = s;
    }
    return best;
}

static int processor_has(int vector_bytes) {
#ifdef __x86_64__
    if (vector_bytes == 64) return __builtin_cpu_supports("avx512f");
    if (vector_bytes == 32) return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
#endif
    return vector_bytes <= 16;
}

static int64_t usable_threads(void) {
    cpu_set_t allowed;
    return sched_getaffinity(0, sizeof allowed, &allowed) ? sysconf(_SC_NPROCESSORS_ONLN) : CPU_COUNT(&allowed);
}

/* The objects are never unloaded: the pool's threads run inside one. */
static gemmsmith_status host_load(gemmsmith_handle *h, size_t at, const char *path) {
    const object *o = h->table->object + at;
    if ((h->loaded[at].module = dlopen(path, RTLD_NOW | RTLD_LOCAL)) && (h->loaded[at].symbol = dlsym(h->loaded[at].module, o->symbol)))
        return GEMMSMITH_OK;
    return failure(GEMMSMITH_NOT_LOADED, "%s", dlerror());
}

static gemmsmith_status host_gemm(const gemmsmith_handle *h, const gemmsmith_call *call) {
    const solution *s = host_choice(h->table, call);
    struct {
        const void *gemm, *edge, *pool;
        int64_t threads, settings[9];
        gemmsmith_call call;
    } plan = {h->loaded[s->gemm].symbol, s->edge < 0 ? NULL : h->loaded[s->edge].symbol, h->loaded[s->pool].symbol,
              h->threads, {0}, *call};
    memcpy(plan.settings, s->settings, sizeof plan.settings);
    enum { LACKS_INSTRUCTIONS = 3 }; /* as in kernels/cpu/plan.h */
    const int failed = ((int (*)(const void *))h->loaded[s->driver].symbol)(&plan);
    if (failed == LACKS_INSTRUCTIONS) return failure(GEMMSMITH_WRONG_DEVICE, "this CPU lacks an extension that the kernels use");
    return failed ? GEMMSMITH_NO_MEMORY : GEMMSMITH_OK;
}
