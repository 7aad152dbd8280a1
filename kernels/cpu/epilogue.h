/* What follows the sums: alpha, beta C, bias and activation. */

/* A rectangle of one batch entry of D. */
typedef struct {
    long entry, row, rows, column, columns;
} patch;

/* Writes a patch of D. `sums` may be that patch itself. */
static void finish(const gemmsmith_call *call, patch at, const real *sums, long pitch, real alpha, real beta) {
    const real *bias = call->bias, p = call->p, q = call->q;
    const long along_n = call->along_n, activation = call->activation;
    for (long j = at.column; j < at.column + at.columns; j++, sums += pitch) {
        const real *c = beta ? (const real *)call->c + at.entry * call->stride_c + j * call->ldc + at.row : NULL;
        real *d = (real *)call->d + at.entry * call->stride_d + j * call->ldd + at.row;
        for (long i = 0; i < at.rows; i += LANES) {
            const long count = MIN(at.rows - i, LANES);
            vector value = alpha * load_some(sums + i, count);
            if (c) value = multiply_add(splat(beta), load_some(c + i, count), value);
            if (bias) value += along_n ? splat(bias[j]) : load_some(bias + at.row + i, count);
            store_some(d + i, activate(value, activation, p, q), count);
        }
    }
}

/* The same for sums that hold the patch's transpose. */
static void finish_transposed(const gemmsmith_call *call, patch at, const real *sums, long pitch) {
    enum { STRIP = 128 };
    _Alignas(LINE) real upright[LANES * STRIP];
    for (long j = 0; j < at.columns; j += LANES)
        for (long i = 0; i < at.rows; i += STRIP) {
            patch strip = {at.entry, at.row + i, MIN(at.rows - i, STRIP), at.column + j, MIN(at.columns - j, LANES)};
            copy_transposed(upright, STRIP, sums + i * pitch + j, pitch, strip.rows, strip.columns);
            finish(call, strip, upright, STRIP, call->alpha, call->beta);
        }
}
