/* From a tile's sums to D. Needs the types OUT and BIAS_TYPE, GATED, and INTEGER, which says that alpha and beta are. */

INLINE vector to_reals(vector value) {
    vector converted = {0};
    UNROLLED (int i = 0; i < LANES; i++) converted[i] = ((wholes)value)[i];
    return converted;
}

INLINE vector scalar_of(double value) { return INTEGER ? (vector)((uint32_t)(int64_t)value + (words){0}) : splat(value); }
INLINE vector sum_of(vector sum) { return IN == I8 && !INTEGER ? to_reals(sum) : sum; }

INLINE vector scale_and_add(vector factor, vector value, vector addend) {
    return INTEGER ? (vector)((words)factor * (words)value + (words)addend) : multiply_add(factor, value, addend);
}

static __attribute__((noinline, unused)) vector activate_integers(vector value, long function, real p, real q) {
    if (function == GEMMSMITH_RELU) return choose(negative(value), splat(0), value);
    if (function == GEMMSMITH_ABS) return choose(negative(value), (vector)-(words)value, value);
    const vector result = activate(to_reals(value), function, p, q);
    wholes rounded = {0};
    for (int i = 0; i < LANES; i++) rounded[i] = __builtin_lrintf(MAX(-0x1p31f, MIN(0x1.fffffep30f, result[i])));
    return (vector)rounded;
}

/* One panel's rows of D, in column 0, with what is the same for all their columns. */
typedef struct {
    vector bias[1 + GATED][2], alpha, beta;
    const char *c; /* NULL if it is not read */
    char *d;
    long rows, panel; /* the panel's place among those of the tile */
} target;

INLINE target target_of(const gemmsmith_call *call, long entry, range rows, long panel) {
    target t = {.alpha = scalar_of(call->alpha), .beta = scalar_of(call->beta), .rows = rows.to - rows.from, .panel = panel};
    if (call->beta) t.c = (const char *)call->c + (entry * call->stride_c + rows.from) * SIZE(OUT);
    t.d = (char *)call->d + (entry * call->stride_d + rows.from) * SIZE(OUT);
    if (call->bias && (LINEAR || !call->along_n))
        for (long half = 0; half <= GATED; half++)
            for (long i = 0; i * LANES < t.rows; i++) {
                const long row = half * call->m / 2 + rows.from + i * LANES;
                t.bias[half][i] = load_as(BIAS_TYPE, (const char *)call->bias + row * SIZE(BIAS_TYPE), MIN(t.rows - i * LANES, LANES));
            }
    return t;
}

INLINE void prefetch_target(const gemmsmith_call *call, const target *t, range columns) {
    for (long j = columns.from; j < columns.to; j++)
        UNROLLED (int at = 0; at < WIDTH * SIZE(OUT); at += LINE) {
            __builtin_prefetch(t->d + j * call->ldd * SIZE(OUT) + at, 1);
            if (t->c) __builtin_prefetch(t->c + j * call->ldc * SIZE(OUT) + at);
        }
}

INLINE void finish_rows(const gemmsmith_call *call, const target *t, const long rows, range columns, const vector *sums,
                        long up, const long activation) {
    const vector alpha = t->alpha, beta = t->beta;
    const real p = call->p, q = call->q;
    const long c_pitch = call->ldc * SIZE(OUT), d_pitch = call->ldd * SIZE(OUT);
    const char *const c = t->c, *const along_n = !LINEAR && call->along_n ? call->bias : NULL;
    char *const d = t->d;
    for (long j = columns.from; j < columns.to; j++, sums += 2)
        UNROLLED (long i = 0; i < 2; i++) {
            const long count = MIN(rows - i * LANES, LANES), at = i * LANES * SIZE(OUT);
            if (count <= 0) break;
            vector value = t->bias[0][i];
            if (along_n) value = (vector)(((wholes)load_as(BIAS_TYPE, along_n + j * SIZE(BIAS_TYPE), 1))[0] + (wholes){0});
            value = scale_and_add(alpha, sum_of(sums[i]), value);
            if (c && !LINEAR) value = scale_and_add(beta, load_as(OUT, c + j * c_pitch + at, count), value);
            if (activation) value = INTEGER ? activate_integers(value, activation, p, q) : activate(value, activation, p, q);
            if (GATED) value *= scale_and_add(alpha, sum_of(sums[up + i]), t->bias[GATED][i]);
            if (c && LINEAR) value = scale_and_add(beta, load_as(OUT, c + j * c_pitch + at, count), value);
            store_as(OUT, d + j * d_pitch + at, value, count);
        }
}

/* The sums of a gated layer's second factor lie `up` further on. */
static void finish(const gemmsmith_call *call, const target *t, range columns, const vector *sums, long up) {
#define FINISH(rows, activation) finish_rows(call, t, rows, columns, sums, up, activation)
    const long activation = t->rows < WIDTH ? -1 : call->activation;
    if (activation == GEMMSMITH_NONE) FINISH(WIDTH, GEMMSMITH_NONE); /* what models use has a loop of its own */
    else if (activation == GEMMSMITH_RELU) FINISH(WIDTH, GEMMSMITH_RELU);
    else if (activation == GEMMSMITH_GELU) FINISH(WIDTH, GEMMSMITH_GELU);
    else if (activation == GEMMSMITH_GELU_ERF) FINISH(WIDTH, GEMMSMITH_GELU_ERF);
    else if (activation == GEMMSMITH_SWISH) FINISH(WIDTH, GEMMSMITH_SWISH);
    else FINISH(t->rows, call->activation);
}
