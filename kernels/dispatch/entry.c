/* The functions of gemmsmith.h for one table. */

/* Reads a code object and checks it: a damaged one would crash the loader, or compute nonsense. */
static gemmsmith_status read_object(const char *path, uint32_t crc32, void **image) {
    FILE *file = fopen(path, "rb");
    if (!file)
        return failure(GEMMSMITH_NOT_LOADED, "%s: %s: check the folder, and compile gemmsmith.c again after tuning", path, strerror(errno));
    const long bytes = fseek(file, 0, SEEK_END) ? -1 : ftell(file);
    const unsigned char *content = *image = bytes > 0 ? malloc(bytes) : NULL;
    rewind(file);
    const int whole = content && fread(*image, bytes, 1, file) == 1;
    fclose(file);
    uint32_t sum = ~0u;
    for (long at = 0; whole && at < bytes; at++) {
        sum ^= content[at];
        for (int bit = 0; bit < 8; bit++) sum = sum >> 1 ^ (sum & 1) * 0xEDB88320u;
    }
    if (whole && ~sum == crc32) return GEMMSMITH_OK;
    return failure(GEMMSMITH_NOT_LOADED, "%s: this code object is damaged: run the command that built the library again", path);
}

static gemmsmith_status load_object(gemmsmith_handle *h, const char *folder, size_t at) {
    const object *o = h->table->object + at;
    char *path;
    if (asprintf(&path, "%s/code/%s", folder, o->file) < 0) return plain_failure(GEMMSMITH_NO_MEMORY);
    gemmsmith_status status = read_object(path, o->crc32, &h->loaded[at].image);
    if (!status) status = (h->table->backend == HOST ? host_load : gpu_load)(h, at, path);
    free(path);
    return status;
}

/* On a GPU the handle gets `workspace` bytes of scratch memory, unless a `lender` has them. */
static gemmsmith_status open_table(const char *folder, const table *t, size_t workspace, const gemmsmith_handle *lender,
                                   gemmsmith_handle **handle) {
    if (!processor_has(t->vector_bytes))
        return failure(GEMMSMITH_WRONG_DEVICE, "%s: the kernels use instructions that this processor lacks: tune on it", folder);
    gemmsmith_handle *h = calloc(1, sizeof *h + t->objects * sizeof *h->loaded);
    if (!h) return plain_failure(GEMMSMITH_NO_MEMORY);
    h->table = t, h->threads = usable_threads();
    gemmsmith_status status = t->backend == HOST ? GEMMSMITH_OK : gpu_connect(h, workspace, lender);
    for (size_t at = 0; at < t->objects && !status; at++) status = load_object(h, folder, at);
    if (status) gemmsmith_close(h);
    else *handle = h;
    return status;
}

gemmsmith_status gemmsmith_open(const char *folder, gemmsmith_problem problem, gemmsmith_handle **handle) {
    *handle = NULL;
    if ((size_t)(unsigned)problem + 1 >= sizeof tables / sizeof *tables) return failure(GEMMSMITH_BAD_CALL, "%s: there is no such problem", folder);
    return open_table(folder, tables + problem, tables[problem].workspace, NULL, handle);
}

/* Fills in the leading dimensions that are 0, and says whether the call describes a product at all. */
static int complete(gemmsmith_call *c) {
    int64_t *given[] = {&c->lda, &c->ldb, &c->ldd, &c->ldc};
    const int64_t rows[] = {c->trans_a ? c->k : c->m, c->trans_b ? c->n : c->k, c->m, c->m};
    if (!c->beta) c->ldc = c->ldd;
    for (int at = 0; at < 4; at++) {
        if (!*given[at]) *given[at] = rows[at];
        if (*given[at] < rows[at]) return 0;
    }
    return c->m >= 0 && c->n >= 0 && c->k >= 0 && c->batch >= 0 && (!c->beta || c->c);
}

/* Completes the call, and says whether the problem type takes it. */
static int takes(const table *t, gemmsmith_call *c, const gemmsmith_gpu_options *options) {
    if (!c->trans_a != !t->trans_a || !c->trans_b != !t->trans_b || !complete(c)) return 0;
    if (c->activation < 0 || c->activation > t->last_activation) return 0;
    if (!t->scales && options && (options->scale_a || options->scale_b)) return 0;
    return (!c->beta || t->use_beta) && (!c->bias || t->bias & (c->along_n ? 2 : 1));
}

gemmsmith_status gemmsmith_gemm(gemmsmith_handle *h, const gemmsmith_call *call, const gemmsmith_gpu_options *options) {
    static const gemmsmith_gpu_options none;
    gemmsmith_call c = *call;
    if (!takes(h->table, &c, options)) return plain_failure(GEMMSMITH_BAD_CALL);
    return plain_failure(h->table->backend == HOST ? host_gemm(h, &c) : gpu_gemm(h, &c, options ? options : &none));
}

const char *gemmsmith_solution(const gemmsmith_handle *h, const gemmsmith_call *call) {
    gemmsmith_call c = *call;
    if (!takes(h->table, &c, NULL)) return NULL;
    if (h->table->backend == HOST) return host_choice(h->table, &c)->name;
    const row *r = gpu_choice(h->table, &c);
    return r ? h->table->solution[r->solution].name : NULL;
}

void gemmsmith_close(gemmsmith_handle *h) {
    if (h && h->runtime) gpu_release(h);
    for (size_t at = 0; h && at < h->table->objects; at++) free(h->loaded[at].image);
    free(h);
}
