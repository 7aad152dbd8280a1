/* The activation functions, on vectors. Needs COARSE, which says that results are rounded to 16-bit floats. */

INLINE vector choose(wholes condition, vector yes, vector no) {
    return (vector)((condition & (wholes)yes) | (~condition & (wholes)no));
}

/* A NaN stays one. */
INLINE vector within(vector x, real low, real high) {
#if NATIVE_BYTES == 64
    return TYPED(_mm512_min)(splat(high), TYPED(_mm512_max)(splat(low), x));
#elif NATIVE_BYTES == 32
    return TYPED(_mm256_min)(splat(high), TYPED(_mm256_max)(splat(low), x));
#else
    return x = choose(x < low, splat(low), x), choose(x > high, splat(high), x);
#endif
}

/* With AVX-512, gcc widens a comparison by an instruction that waits for an earlier, unrelated result. */
INLINE wholes negative(vector x) { return (wholes)x >> (8 * REAL_BYTES - 1); }

INLINE vector magnitude(vector x) { return (vector)((wholes)x & ~(wholes)splat(-0.0)); }

/* exp(x) for x <= 0, as *power * (1 + result): the first a power of two, the second a Taylor series. */
INLINE vector split_exp(vector x, vector *power) {
    enum { SINGLE = REAL_BYTES == 4, FRACTION = SINGLE ? 23 : 52, BIAS = SINGLE ? 127 : 1023, TERMS = SINGLE ? 7 : 13 };
    const real lowest = -BIAS * 0.6931471805599453, shifter = (real)(3LL << (FRACTION - 1)) + BIAS;
    x = choose(x < lowest, splat(lowest), x); /* where the power is exactly 0 */
    const vector shifted = x * (real)1.4426950408889634 + shifter, n = shifted - shifter;
    const vector r = x - n * (real)0.693145751953125 - n * (real)1.4286068203094173e-6;
    *power = (vector)(((wholes)shifted & BIAS) << FRACTION);
    double term = 1;
    UNROLLED (int i = 2; i <= TERMS; i++) term /= i;
    vector series = splat(term);
    UNROLLED (int i = TERMS; i > 1; i--) series = multiply_add(series, r, splat(term *= i));
    return series * r;
}

#if REAL_BYTES == 4
#define HORNER(x, ...) ({                                                                                      \
    const float terms[] = {__VA_ARGS__};                                                                       \
    vector total = splat(terms[0]);                                                                            \
    UNROLLED (size_t i = 1; i < sizeof terms / sizeof *terms; i++) total = multiply_add(total, x, splat(terms[i])); \
    total;                                                                                                     \
})

/* The polynomials here are minimax fits. This one is within 1e-7, or coarsely 1e-4, and gives exactly 0 and infinity. */
INLINE vector power_of_two(vector x) {
    const float shifter = (3 << 22) + 127;
    x = within(x, -127, 128);
    const vector shifted = x + shifter, r = x - (shifted - shifter), power = (vector)((wholes)shifted << 23);
    if (COARSE) return power * HORNER(r, 0.0550083617f, 0.242211135f, 0.693283008f, 1);
    return power * HORNER(r, 0.00132647319f, 0.0096715233f, 0.0555073383f, 0.240222419f, 0.693146977f, 1);
}

/* factor / (1 + exp(-scale x)) */
INLINE vector logistic(vector factor, real scale, vector x) { return factor / (1 + power_of_two(x * (scale * -1.44269504f))); }

/* The normal distribution beyond |x|, within 2e-8, or coarsely 7e-7, by a fit of its logarithm. */
INLINE vector normal_tail(vector x) {
    const vector z = magnitude(x);
    if (COARSE) return power_of_two(HORNER(z, -0.000502871198f, 0.0073006816f, -0.0523880676f, -0.459368183f, -1.15107016f, -1));
    return power_of_two(HORNER(z, -2.33491698e-06f, 3.37374155e-05f, -0.000161291859f, -0.000191708447f, 0.00712687164f,
                               -0.0525336176f, -0.45919828f, -1.15110604f, -1));
}

#else
INLINE vector logistic(vector factor, real scale, vector x) {
    vector power, rest = split_exp(-magnitude(x *= scale), &power), small = multiply_add(power, rest, power);
    return factor * choose(x < 0, small, splat(1)) / (1 + small);
}

INLINE vector normal_tail(vector x) {
    for (int i = 0; i < LANES; i++) x[i] = __builtin_erfc(__builtin_fabs(x[i]) * 0.7071067811865476) / 2;
    return x;
}
#endif

INLINE vector hyperbolic_tangent(vector x) {
    vector power, rest = split_exp(-2 * magnitude(x), &power), less = multiply_add(power, rest, power - 1);
    return choose(x < 0, less, -less) / (2 + less);
}

INLINE vector gelu(vector x) { return logistic(x, 1.5957691216057308, x + (real)0.044715 * x * x * x); }

INLINE vector gelu_erf(vector x) {
    const vector tail = normal_tail(x);
    return x * choose(negative(x), tail, 1 - tail);
}

INLINE vector activate(vector x, long function, real p, real q) {
    switch (function) {
    case GEMMSMITH_ABS: return magnitude(x);
    case GEMMSMITH_CLIPPEDRELU: return choose(x > p, choose(x > q, splat(q), x), splat(0));
    case GEMMSMITH_GELU: return gelu(x);
    case GEMMSMITH_GELUSCALING: return p * gelu(x);
    case GEMMSMITH_LEAKYRELU: return choose(x > 0, x, p * x);
    case GEMMSMITH_RELU: return within(x, 0, __builtin_inf());
    case GEMMSMITH_SIGMOID: return logistic(splat(1), 1, x);
    case GEMMSMITH_TANH: return q * hyperbolic_tangent(p * x);
    case GEMMSMITH_SWISH: return logistic(x, p, x);
    case GEMMSMITH_CLAMP: return within(x, p, q);
    case GEMMSMITH_GELU_ERF: return gelu_erf(x);
    default: return x;
    }
}
