/* What follows the sums: alpha, beta C, bias and activation. Needs LINEAR, GATED and MORE_ACTIVATIONS. */

#define HALVES (1 + GATED) /* the sums that make one element of D */

INLINE vector choose(wholes condition, vector yes, vector no) {
    return (vector)((condition & (wholes)yes) | (~condition & (wholes)no));
}

INLINE vector magnitude(vector x) { return (vector)((wholes)x & ~(wholes)splat(-0.0)); }

/* exp(x) for x <= 0, as *power * (1 + result): the first a power of two, the second a Taylor series. */
INLINE vector split_exp(vector x, vector *power) {
    enum { SINGLE = REAL_BYTES == 4, FRACTION = SINGLE ? 23 : 52, BIAS = SINGLE ? 127 : 1023, TERMS = SINGLE ? 7 : 13 };
    const real lowest = -BIAS * 0.6931471805599453, shifter = (real)(3LL << (FRACTION - 1)) + BIAS;
    x = choose(x < lowest, splat(lowest), x); /* where the power is exactly 0 */
    const vector shifted = x * (real)1.4426950408889634 + shifter, n = shifted - shifter;
    const vector r = x - n * (real)0.693145751953125 - n * (real)1.4286068203094173e-6;
    *power = (vector)(((wholes)shifted & BIAS) << FRACTION);
    vector series = splat(1);
    UNROLLED (int i = TERMS; i > 1; i--) series = multiply_add(series, r * (real)(1.0 / i), splat(1));
    return series * r;
}

INLINE vector sigmoid(vector x) {
    vector power, rest = split_exp(-magnitude(x), &power), small = multiply_add(power, rest, power);
    return choose(x < 0, small, splat(1)) / (1 + small);
}

INLINE vector hyperbolic_tangent(vector x) {
    vector power, rest = split_exp(-2 * magnitude(x), &power), less = multiply_add(power, rest, power - 1);
    return choose(x < 0, less, -less) / (2 + less);
}

INLINE vector gelu(vector x) { return x * sigmoid((real)1.5957691216057308 * (x + (real)0.044715 * x * x * x)); }

/* In single precision, by formula 7.1.26 of Abramowitz and Stegun, which is within 1.5e-7 of erf. */
INLINE vector gelu_erf(vector x) {
    const vector z = magnitude(x) * (real)0.7071067811865476;
    vector tail = z;
#if REAL_BYTES == 4
    const vector t = 1 / (1 + 0.3275911f * z);
    vector power, rest = split_exp(-z * z, &power);
    tail = t * (0.254829592f + t * (-0.284496736f + t * (1.421413741f + t * (-1.453152027f + t * 1.061405429f))));
    tail *= multiply_add(power, rest, power);
#else
    for (int i = 0; i < LANES; i++) tail[i] = __builtin_erfc(z[i]);
#endif
    return x * choose(x < 0, tail / 2, 1 - tail / 2);
}

INLINE vector activate(vector x, long function, real p, real q) {
    switch (function) {
    case GEMMSMITH_ABS: return magnitude(x);
    case GEMMSMITH_CLIPPEDRELU: return choose(x > p, choose(x > q, splat(q), x), splat(0));
    case GEMMSMITH_GELU: return gelu(x);
    case GEMMSMITH_GELUSCALING: return p * gelu(x);
    case GEMMSMITH_LEAKYRELU: return choose(x > 0, x, p * x);
    case GEMMSMITH_RELU: return choose(x < 0, splat(0), x);
    case GEMMSMITH_SIGMOID: return sigmoid(x);
    case GEMMSMITH_TANH: return q * hyperbolic_tangent(p * x);
#if MORE_ACTIVATIONS
    case GEMMSMITH_SWISH: return x * sigmoid(p * x);
    case GEMMSMITH_CLAMP: return x = choose(x < p, splat(p), x), choose(x > q, splat(q), x);
    case GEMMSMITH_GELU_ERF: return gelu_erf(x);
#endif
    default: return x;
    }
}

/* A rectangle of one batch entry of D. */
typedef struct {
    long entry, row, rows, column, columns;
} patch;

/* Writes a patch of D. `sums` may be that patch itself. A gated layer's second factor has its sums `up` further on. */
static void finish(const gemmsmith_call *call, patch at, const real *sums, long pitch, long up, real alpha, real beta) {
    const real *bias = call->bias, p = call->p, q = call->q;
    const long along_n = call->along_n, activation = call->activation;
    for (long j = at.column; j < at.column + at.columns; j++, sums += pitch) {
        const real *c = beta ? (const real *)call->c + at.entry * call->stride_c + j * call->ldc + at.row : NULL;
        real *d = (real *)call->d + at.entry * call->stride_d + j * call->ldd + at.row;
        for (long i = 0; i < at.rows; i += LANES) {
            const long count = MIN(at.rows - i, LANES);
            vector value = alpha * load_some(sums + i, count);
            if (c && !LINEAR) value = multiply_add(splat(beta), load_some(c + i, count), value);
            if (bias) value += along_n ? splat(bias[j]) : load_some(bias + at.row + i, count);
            value = activate(value, activation, p, q);
            if (GATED) {
                const vector factor = alpha * load_some(sums + up + i, count);
                value *= bias ? factor + load_some(bias + call->m / 2 + at.row + i, count) : factor;
            }
            if (c && LINEAR) value = multiply_add(splat(beta), load_some(c + i, count), value);
            store_some(d + i, value, count);
        }
    }
}

/* The same for sums that hold the patch's transpose. */
static void finish_transposed(const gemmsmith_call *call, patch at, const real *sums, long pitch, long up) {
    enum { STRIP = 128 };
    _Alignas(LINE) real upright[HALVES * LANES * STRIP];
    for (long j = 0; j < at.columns; j += LANES)
        for (long i = 0; i < at.rows; i += STRIP) {
            patch strip = {at.entry, at.row + i, MIN(at.rows - i, STRIP), at.column + j, MIN(at.columns - j, LANES)};
            copy_transposed(upright, STRIP, sums + i * pitch + j, pitch, strip.rows, strip.columns);
            if (GATED) copy_transposed(upright + LANES * STRIP, STRIP, sums + up + i * pitch + j, pitch, strip.rows, strip.columns);
            finish(call, strip, upright, STRIP, LANES * STRIP, call->alpha, call->beta);
        }
}
