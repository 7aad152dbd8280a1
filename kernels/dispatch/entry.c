/* The functions of gemmsmith.h. */

gemmsmith_status gemmsmith_open(const char *folder, gemmsmith_problem problem, gemmsmith_handle **handle) {
    *handle = NULL;
    if ((size_t)problem >= sizeof tables / sizeof *tables) return GEMMSMITH_BAD_CALL;
    const table *t = tables + problem;
    gemmsmith_handle *h = calloc(1, sizeof *h + t->objects * sizeof *h->loaded);
    if (!h) return GEMMSMITH_NO_MEMORY;
    h->table = t, h->threads = usable_threads();
    gemmsmith_status status = t->backend != HOST ? gpu_connect(h) : processor_has(t->vector_bytes) ? GEMMSMITH_OK : GEMMSMITH_WRONG_DEVICE;
    for (size_t at = 0; at < t->objects && !status; at++) {
        char *path;
        if (asprintf(&path, "%s/code/%s", folder, t->object[at].file) < 0) status = GEMMSMITH_NO_MEMORY;
        else status = (t->backend == HOST ? host_load : gpu_load)(h, at, path), free(path);
    }
    if (status) gemmsmith_close(h);
    else *handle = h;
    return status;
}

/* Fills in the leading dimensions that are 0, and says whether the problem type takes the call. */
static int complete(const table *t, gemmsmith_call *c) {
    int64_t *given[] = {&c->lda, &c->ldb, &c->ldd, &c->ldc};
    const int64_t rows[] = {t->trans_a ? c->k : c->m, t->trans_b ? c->n : c->k, c->m >> t->gated, c->m >> t->gated};
    if (!c->beta) c->ldc = c->ldd;
    for (int at = 0; at < 4; at++) {
        if (!*given[at]) *given[at] = rows[at];
        if (*given[at] < rows[at]) return 0;
    }
    if (c->m < 0 || c->n < 0 || c->k < 0 || c->batch < 0 || !c->trans_a != !t->trans_a || !c->trans_b != !t->trans_b) return 0;
    if (c->activation < 0 || c->activation > t->last_activation || c->m & t->gated) return 0;
    return (!c->beta || (c->c && t->use_beta)) && (!c->bias || t->bias & (c->along_n ? 2 : 1));
}

gemmsmith_status gemmsmith_gemm(gemmsmith_handle *h, const gemmsmith_call *call, const gemmsmith_gpu_options *options) {
    static const gemmsmith_gpu_options none;
    gemmsmith_call c = *call;
    if (!options) options = &none;
    if (!complete(h->table, &c) || (!h->table->scales && (options->scale_a || options->scale_b))) return GEMMSMITH_BAD_CALL;
    return h->table->backend == HOST ? host_gemm(h, &c) : gpu_gemm(h, &c, options);
}

const char *gemmsmith_solution(const gemmsmith_handle *h, const gemmsmith_call *call) {
    gemmsmith_call c = *call;
    if (!complete(h->table, &c)) return NULL;
    if (h->table->backend == HOST) return host_choice(h->table, &c)->name;
    const row *r = gpu_choice(h->table, &c);
    return r ? h->table->solution[r->solution].name : NULL;
}

const char *gemmsmith_message(gemmsmith_status status) {
    static const char *const messages[] = {
        "done",
        "out of memory",
        "a code object or the GPU's runtime did not load: check the folder, and that gemmsmith.c is this library's",
        "the library was built for another device: tune on this one",
        "the call does not fit the problem type: check its transposes, epilogue and leading dimensions",
        "this call was not tuned: add its shape, or use the vendor's library",
        "the GPU's runtime refused the launch",
    };
    return (size_t)status < sizeof messages / sizeof *messages ? messages[status] : "unknown status";
}

void gemmsmith_close(gemmsmith_handle *h) {
    if (h && h->runtime) gpu_release(h);
    free(h);
}
