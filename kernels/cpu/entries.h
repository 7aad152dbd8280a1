/* The entry points that both drivers build on their gemmsmith_run. */

/* A plan with its call, as one launch's arguments. */
typedef struct {
    gemmsmith_plan plan;
    gemmsmith_call call;
} launch;

int gemmsmith_launch(const launch *l) { return gemmsmith_run(&l->plan, &l->call); }

/* A launch for operands that are named later, and the bytes that each of A, B, the bias and D spans. */
typedef struct {
    launch launch;
    size_t spans[4], offset;
} prepared;

/* Runs it on objects, such as numpy arrays, that hold their data's address `offset` bytes in. The bias may be NULL.
 * Returns GEMMSMITH_OVERLAP, with nothing written, if D overlaps an input. */
int gemmsmith_launch_on(const prepared *p, const char *a, const char *b, const char *bias, const char *d) {
    const char *objects[] = {a, b, bias, d};
    char *data[4];
    for (int i = 0; i < 4; i++) data[i] = objects[i] ? *(char *const *)(objects[i] + p->offset) : NULL;
    for (int i = 0; i < 3; i++)
        if ((uintptr_t)data[i] < (uintptr_t)data[3] + p->spans[3] && (uintptr_t)data[3] < (uintptr_t)data[i] + p->spans[i])
            return GEMMSMITH_OVERLAP;
    gemmsmith_call call = p->launch.call;
    call.a = data[0], call.b = data[1], call.bias = data[2], call.d = data[3];
    return gemmsmith_run(&p->launch.plan, &call);
}

/* Runs launches back to back, for timing. */
int gemmsmith_launch_all(const launch *launches, size_t count) {
    int failed = 0;
    for (size_t i = 0; i < count; i++) failed |= gemmsmith_launch(launches + i);
    return failed;
}
