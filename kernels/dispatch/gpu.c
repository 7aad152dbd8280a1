/* A GPU: the launches that the Python launchers planned for each tuned size, with the call's operands put in. */

/* Calls a function of the CUDA driver, or its twin in HIP. Every argument is an integer or a pointer. */
#define RUNTIME(h, cuda, hip, types, ...) ((int(*) types)function_of(h, cuda, hip))(__VA_ARGS__)

static int absent(void) { return -1; }

static void *function_of(const gemmsmith_handle *h, const char *cuda, const char *hip) {
    void *found = dlsym(h->runtime, h->table->backend == CUDA ? cuda : hip);
    return found ? found : (void *)absent;
}

static gemmsmith_status gpu_connect(gemmsmith_handle *h, size_t workspace, const gemmsmith_handle *lender) {
    const int cuda = h->table->backend == CUDA;
    const char *chosen = getenv("GEMMSMITH_HIP_LIBRARY");
    int device, units;
    if (!(h->runtime = dlopen(cuda ? "libcuda.so.1" : chosen ? chosen : "libamdhip64.so", RTLD_NOW)))
        return failure(GEMMSMITH_NOT_LOADED, "the GPU's runtime did not load: %s", dlerror());
    if (RUNTIME(h, "cuCtxGetDevice", "hipGetDevice", (int *), &device) ||
        RUNTIME(h, "cuDeviceGetAttribute", "hipDeviceGetAttribute", (int *, int, int), &units,
                cuda ? CUDA_COMPUTE_UNITS : HIP_COMPUTE_UNITS, device))
        return failure(GEMMSMITH_NOT_LOADED, "no GPU is current in this thread: set a device first");
    if (units != h->table->compute_units)
        return failure(GEMMSMITH_WRONG_DEVICE, "the kernels were tuned for %d compute units, and this GPU has %d: tune on it",
                       h->table->compute_units, units);
    h->start = function_of(h, "cuLaunchKernelEx", "hipModuleLaunchKernel");
    h->encode = function_of(h, "cuTensorMapEncodeTiled", "");
    if (lender) return h->borrows = 1, h->counters = lender->counters, h->workspace = lender->workspace, GEMMSMITH_OK;
    if (RUNTIME(h, "cuMemAlloc_v2", "hipMalloc", (void **, size_t), &h->counters, COUNTER_BYTES + workspace) ||
        RUNTIME(h, "cuMemsetD8_v2", "hipMemsetD8", (void *, unsigned char, size_t), h->counters, 0, COUNTER_BYTES) ||
        RUNTIME(h, "cuStreamSynchronize", "hipStreamSynchronize", (void *), NULL))
        return plain_failure(GEMMSMITH_NO_MEMORY);
    h->workspace = (char *)h->counters + COUNTER_BYTES;
    return GEMMSMITH_OK;
}

static gemmsmith_status gpu_load(gemmsmith_handle *h, size_t at, const char *path) {
    const object *o = h->table->object + at;
    void **module = &h->loaded[at].module, **symbol = &h->loaded[at].symbol;
    if (RUNTIME(h, "cuModuleLoadData", "hipModuleLoadData", (void **, void *), module, h->loaded[at].image) ||
        RUNTIME(h, "cuModuleGetFunction", "hipModuleGetFunction", (void **, void *, const char *), symbol, *module, o->symbol) ||
        (h->table->backend == CUDA && RUNTIME(h, "cuFuncSetAttribute", "", (void *, int, int), *symbol, MAX_DYNAMIC_SHARED, o->shared)))
        return failure(GEMMSMITH_NOT_LOADED, "%s: the GPU refused it. Is it for this GPU, and is the driver new enough?", path);
    if (h->table->backend != CUDA) return GEMMSMITH_OK;
    /* CUDA takes a pointer to each argument. Each lies at its natural alignment, and a tensor map at 64 bytes. */
    size_t ignored, size, end = 0, *count = &h->loaded[at].parameters;
    while (*count < MOST_PARAMETERS &&
           !RUNTIME(h, "cuFuncGetParamInfo", "", (void *, size_t, size_t *, size_t *), *symbol, *count, &ignored, &size)) {
        end += -end % ((size & -size) < 64 ? size & -size : 64);
        h->loaded[at].offsets[(*count)++] = end;
        end += size;
    }
    if (*count && *count < MOST_PARAMETERS) return GEMMSMITH_OK;
    return failure(GEMMSMITH_NOT_LOADED, "%s: the driver does not list its parameters; 550 and later do", path);
}

static void gpu_release(gemmsmith_handle *h) {
    for (size_t at = 0; at < h->table->objects; at++)
        if (h->loaded[at].module) RUNTIME(h, "cuModuleUnload", "hipModuleUnload", (void *), h->loaded[at].module);
    if (h->counters && !h->borrows) RUNTIME(h, "cuMemFree_v2", "hipFree", (void *), h->counters);
}

/* The row that was planned for exactly this call, or NULL. */
static const row *gpu_choice(const table *t, const gemmsmith_call *c) {
    const int64_t key[] = {c->m, c->n, c->batch, c->k, c->ldd, c->ldc, c->lda, c->ldb, c->activation};
    const int back_to_back = c->stride_a == c->lda * (t->trans_a ? c->m : c->k) && c->stride_d == c->ldd * c->n &&
                             c->stride_b == c->ldb * (t->trans_b ? c->k : c->n) && (!c->beta || c->stride_c == c->ldc * c->n);
    const uintptr_t bits = (uintptr_t)c->a | (uintptr_t)c->b | (uintptr_t)c->d | (uintptr_t)c->bias | (c->beta ? (uintptr_t)c->c : 0);
    return (c->batch == 1 || back_to_back) && bits % 16 == 0 && !(c->bias && c->along_n && t->bias == 3) ? find_row(t, key, 9) : NULL;
}

static int fill(const gemmsmith_handle *h, char *place, const hole *o, const void *const *operands, const gemmsmith_call *call) {
    if (o->operand >= AT_ALPHA) {
        const double value = o->operand == AT_ALPHA ? call->alpha : call->beta;
        if (h->table->scalar == F64) memcpy(place, &value, 8);
        else if (h->table->scalar == F32) memcpy(place, &(float){value}, 4);
        else memcpy(place, &(int32_t){value}, 4);
        return 0;
    }
    const uint64_t address = (uintptr_t)operands[o->operand] + o->addend;
    if (!o->map.box[0]) return memcpy(place, &address, 8), 0;
    typedef int encoder(void *, int, unsigned, uint64_t, const uint64_t *, const uint64_t *, const uint32_t *, const uint32_t *, int, int, int, int);
    _Alignas(128) char map[128];
    const int failed = ((encoder *)h->encode)(map, o->map.type, 3, address, o->map.shape, o->map.strides, o->map.box,
                                              (uint32_t[]){1, 1, 1}, 0, o->map.swizzle, L2_PROMOTION_256, 0);
    return memcpy(place, map, sizeof map), failed;
}

static int start(const gemmsmith_handle *h, const launch *l, char *arguments, void *stream) {
    const object *o = h->table->object + l->object;
    void *function = h->loaded[l->object].symbol;
    if (h->table->backend == HIP) {
        typedef int starter(void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void *, void **, void **);
        size_t bytes = l->bytes;
        void *extra[] = {(void *)BUFFER_POINTER, arguments, (void *)BUFFER_SIZE, &bytes, (void *)BUFFER_END};
        return ((starter *)h->start)(function, l->grid, 1, 1, o->threads, 1, 1, o->shared, stream, NULL, extra);
    }
    uint32_t attributes[2][18] = {{CLUSTER_DIMENSION, 0, l->cluster, 1, 1}, {PROGRAMMATIC_SERIALIZATION, 0, 1}};
    const struct {
        unsigned grid[3], block[3], shared;
        void *stream, *attributes;
        unsigned count;
    } config = {{l->grid, 1, 1}, {o->threads, 1, 1}, o->shared, stream, attributes[l->cluster == 1], (l->cluster > 1) + l->dependent};
    void *pointers[MOST_PARAMETERS];
    for (size_t at = 0; at < h->loaded[l->object].parameters; at++) pointers[at] = arguments + h->loaded[l->object].offsets[at];
    return ((int (*)(const void *, void *, void **, void **))h->start)(&config, function, pointers, NULL);
}

static gemmsmith_status gpu_gemm(const gemmsmith_handle *h, const gemmsmith_call *c, const gemmsmith_gpu_options *o) {
    const row *r = gpu_choice(h->table, c);
    if (!r) return GEMMSMITH_NOT_TUNED;
    const void *operands[] = {c->a, c->b, c->beta ? c->c : c->d, c->d, c->bias, o->scale_a, o->scale_b, h->workspace, h->counters};
    for (const launch *l = r->launch; l < r->launch + r->launches; l++) {
        _Alignas(64) char arguments[4096]; /* the most that a kernel may have */
        memcpy(arguments, l->arguments, l->bytes);
        for (const hole *at = l->hole; at < l->hole + l->holes; at++)
            if (fill(h, arguments + at->offset, at, operands, c)) return GEMMSMITH_LAUNCH_FAILED;
        if (start(h, l, arguments, o->stream)) return GEMMSMITH_LAUNCH_FAILED;
    }
    return GEMMSMITH_OK;
}
