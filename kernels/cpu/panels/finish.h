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
    const wholes negative = (wholes)value < 0;
    if (function == GEMMSMITH_RELU) return choose(negative, splat(0), value);
    if (function == GEMMSMITH_ABS) return choose(negative, (vector)-(words)value, value);
    const vector result = activate(to_reals(value), function, p, q);
    wholes rounded = {0};
    for (int i = 0; i < LANES; i++) rounded[i] = __builtin_lrintf(MAX(-0x1p31f, MIN(0x1.fffffep30f, result[i])));
    return (vector)rounded;
}

/* `count` rows of some columns. The sums of a gated layer's second factor lie `up` further on. */
INLINE void finish_rows(const gemmsmith_call *call, long entry, long row, const long count, range columns,
                        const vector *sums, long up, const long activation) {
    const vector alpha = scalar_of(call->alpha), beta = scalar_of(call->beta);
    const real p = call->p, q = call->q;
    const long c_pitch = call->ldc * SIZE(OUT), d_pitch = call->ldd * SIZE(OUT);
    const char *const biases = call->bias;
    const int along_n = !LINEAR && biases && call->along_n, reads_c = call->beta != 0;
    const char *c = (const char *)call->c + (entry * call->stride_c + row) * SIZE(OUT) + columns.from * c_pitch;
    char *d = (char *)call->d + (entry * call->stride_d + row) * SIZE(OUT) + columns.from * d_pitch;
    vector bias = biases && !along_n ? load_as(BIAS_TYPE, biases + row * SIZE(BIAS_TYPE), count) : splat(0);
    const vector up_bias = GATED && biases ? load_as(BIAS_TYPE, biases + (call->m / 2 + row) * SIZE(BIAS_TYPE), count) : splat(0);
    for (long j = columns.from; j < columns.to; j++, sums += 2, c += c_pitch, d += d_pitch) {
        if (along_n) bias = (vector)(((wholes)load_as(BIAS_TYPE, biases + j * SIZE(BIAS_TYPE), 1))[0] + (wholes){0});
        vector value = scale_and_add(alpha, sum_of(*sums), bias);
        if (reads_c && !LINEAR) value = scale_and_add(beta, load_as(OUT, c, count), value);
        if (activation) value = INTEGER ? activate_integers(value, activation, p, q) : activate(value, activation, p, q);
        if (GATED) value *= scale_and_add(alpha, sum_of(sums[up]), up_bias);
        if (reads_c && LINEAR) value = scale_and_add(beta, load_as(OUT, c, count), value);
        store_as(OUT, d, value, count);
    }
}

static void finish(const gemmsmith_call *call, long entry, range rows, range columns, const vector *sums, long up) {
    for (long row = rows.from; row < rows.to; row += LANES, sums++)
        if (rows.to - row < LANES) finish_rows(call, entry, row, rows.to - row, columns, sums, up, call->activation);
        else if (call->activation) finish_rows(call, entry, row, LANES, columns, sums, up, call->activation);
        else finish_rows(call, entry, row, LANES, columns, sums, up, GEMMSMITH_NONE);
}
