/* The activation functions, on vectors. */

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
    double term = 1;
    UNROLLED (int i = 2; i <= TERMS; i++) term /= i;
    vector series = splat(term);
    UNROLLED (int i = TERMS; i > 1; i--) series = multiply_add(series, r, splat(term *= i));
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
    case GEMMSMITH_SWISH: return x * sigmoid(p * x);
    case GEMMSMITH_CLAMP: return x = choose(x < p, splat(p), x), choose(x > q, splat(q), x);
    case GEMMSMITH_GELU_ERF: return gelu_erf(x);
    default: return x;
    }
}
