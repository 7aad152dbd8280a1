/* A whole library behind one handle, which picks the table from the call. */

struct gemmsmith_library {
    gemmsmith_handle *scratch; /* the first, whose scratch memory the others borrow */
    gemmsmith_handle *handle[sizeof choices / sizeof *choices]; /* NULL where a choice is not for this device */
};

static gemmsmith_status name_arch(const char *folder, const char **arch) {
    int found = 0, others = 0;
    const char *wanted = *arch ? *arch : choices[0].arch;
    for (const choice *c = choices; c->arch; c++) strcmp(c->arch, wanted) ? others++ : found++;
    if (!choices[0].arch) return failure(GEMMSMITH_BAD_CALL, "%s: the library has no GEMM that C can call", folder);
    if (!found) return failure(GEMMSMITH_WRONG_DEVICE, "%s: the library is for %s, not %s", folder, ARCHITECTURES, wanted);
    if (others && !*arch) return failure(GEMMSMITH_BAD_CALL, "%s: the library is for %s: name one", folder, ARCHITECTURES);
    return *arch = wanted, GEMMSMITH_OK;
}

gemmsmith_status gemmsmith_load(const char *folder, const char *arch, gemmsmith_library **library) {
    *library = NULL;
    gemmsmith_status status = name_arch(folder, &arch);
    if (status) return status;
    gemmsmith_library *l = calloc(1, sizeof *l);
    if (!l) return plain_failure(GEMMSMITH_NO_MEMORY);
    size_t workspace = 0;
    for (const choice *c = choices; c->arch; c++)
        if (!strcmp(c->arch, arch) && tables[c->table].workspace > workspace) workspace = tables[c->table].workspace;
    for (size_t at = 0; choices[at].arch; at++) {
        if (strcmp(choices[at].arch, arch)) continue;
        status = open_table(folder, tables + choices[at].table, workspace, l->scratch, l->handle + at);
        if (status && status != GEMMSMITH_WRONG_DEVICE) return gemmsmith_unload(l), status;
        if (!l->scratch) l->scratch = l->handle[at];
    }
    if (!l->scratch) return free(l), status;
    return *library = l, GEMMSMITH_OK;
}

static gemmsmith_types complete_types(gemmsmith_types types) {
    if (!types.b) types.b = types.a;
    if (!types.d) types.d = types.a;
    if (!types.bias) types.bias = types.d;
    return types;
}

/* Of the tables that compute the call with the best precision, the first that was tuned for it, or else the first. */
static gemmsmith_handle *pick(const gemmsmith_library *l, gemmsmith_types types, const gemmsmith_call *call,
                              const gemmsmith_gpu_options *options) {
    const choice *first = NULL;
    for (const choice *o = choices; o->arch && !(first && o->rounds > first->rounds); o++) {
        gemmsmith_handle *h = l->handle[o - choices];
        if (!h || o->types.a != types.a || o->types.b != types.b || o->types.d != types.d) continue;
        gemmsmith_call c = *call;
        if ((c.bias && o->types.bias != types.bias) || !takes(h->table, &c, options)) continue;
        if (h->table->backend == HOST ? !!host_tuned(h->table, &c) : !!gpu_choice(h->table, &c)) return h;
        if (!first) first = o;
    }
    return first ? l->handle[first - choices] : NULL;
}

static const char *type_name(gemmsmith_type type) {
    return (size_t)type < sizeof type_names / sizeof *type_names ? type_names[type] : "an unknown type";
}

gemmsmith_status gemmsmith_matmul(gemmsmith_library *l, gemmsmith_types types, const gemmsmith_call *call,
                                  const gemmsmith_gpu_options *options) {
    gemmsmith_handle *h = pick(l, types = complete_types(types), call, options);
    if (h) return gemmsmith_gemm(h, call, options);
    gemmsmith_call c = *call;
    if (!complete(&c))
        return failure(GEMMSMITH_BAD_CALL, "a size is negative, a leading dimension is too small, or beta has no C");
    return failure(GEMMSMITH_NOT_TUNED, "the library has no kernels for %s x %s %c%c to %s%s%s%s: add such a shape, and tune again",
                   type_name(types.a), type_name(types.b), "NT"[!!c.trans_a], "NT"[!!c.trans_b], type_name(types.d),
                   c.bias ? ", with this bias" : "", c.activation ? ", with this activation" : "",
                   options && (options->scale_a || options->scale_b) ? ", with scales" : "");
}

const char *gemmsmith_matmul_solution(const gemmsmith_library *l, gemmsmith_types types, const gemmsmith_call *call,
                                      const gemmsmith_gpu_options *options) {
    const gemmsmith_handle *h = pick(l, complete_types(types), call, options);
    return h ? gemmsmith_solution(h, call) : NULL;
}

void gemmsmith_unload(gemmsmith_library *l) {
    for (size_t at = 0; l && choices[at].arch; at++) gemmsmith_close(l->handle[at]);
    free(l);
}
