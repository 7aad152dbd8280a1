/* One vector register of `real`, for AVX-512, AVX2 or any other processor. Needs REAL_BYTES and VECTOR_BYTES. */
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define LANES (VECTOR_BYTES / REAL_BYTES)
#define LINE 64 /* bytes in a cache line */
#ifndef NATIVE_BYTES /* the width whose intrinsics are used. A test sets it to 0, to run any width in plain C */
#define NATIVE_BYTES VECTOR_BYTES
#endif
#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 32") for
/* Hides a pointer's value, or the compiler keeps one register (or spill) for each multiple of its stride. */
#define ADVANCE(pointer, stride) ({ pointer += (stride); __asm__("" : "+r"(pointer)); })
#if NATIVE_BYTES > 16
#define KEEP(value) __asm__("" : "+v"(value)) /* one load, not one folded into each multiplication */
#else
#define KEEP(value) (void)0
#endif
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

#if REAL_BYTES == 4
typedef float real;
typedef int32_t whole;
#define TYPED(name) name##_ps
#else
typedef double real;
typedef int64_t whole;
#define TYPED(name) name##_pd
#endif

typedef real vector __attribute__((vector_size(VECTOR_BYTES)));
typedef real unaligned __attribute__((vector_size(VECTOR_BYTES), aligned(1), may_alias));
typedef whole wholes __attribute__((vector_size(VECTOR_BYTES)));

INLINE vector load(const real *from) { return *(const unaligned *)from; }
INLINE void store(real *to, vector value) { *(unaligned *)to = value; }
INLINE vector splat(real value) { return value - (vector){0}; }

INLINE wholes lane_numbers(void) {
    wholes numbers = {0};
    UNROLLED (int i = 0; i < LANES; i++) numbers[i] = i;
    return numbers;
}

/* load_some and store_some touch the first `count` lanes alone, 0 to LANES; the others load as 0.
 * zip interleaves two vectors: a's first half with b's, or with `high` their second halves. */
#if NATIVE_BYTES == 64
#include <immintrin.h>

INLINE vector multiply_add(vector a, vector b, vector c) { return TYPED(_mm512_fmadd)(a, b, c); }
INLINE vector load_some(const real *from, long count) { return TYPED(_mm512_maskz_loadu)((1u << count) - 1, from); }
INLINE void store_some(real *to, vector value, long count) { TYPED(_mm512_mask_storeu)(to, (1u << count) - 1, value); }

INLINE vector zip(vector a, vector b, int high) {
    wholes from = (lane_numbers() >> 1) + (lane_numbers() & 1) * LANES + high * (LANES / 2);
    return TYPED(_mm512_permutex2var)(a, (__m512i)from, b);
}

#else
/* AVX2 has a masked store, but on AMD processors it is slower than this. */
INLINE void store_some(real *to, vector value, long count) {
    if (count == LANES) return store(to, value);
    const real *from = (const real *)&value;
    UNROLLED (int piece = LANES / 2; piece; piece /= 2)
        if (count & piece) memcpy(to, from, piece * sizeof(real)), to += piece, from += piece;
}

#if NATIVE_BYTES == 32
#include <immintrin.h>

INLINE vector multiply_add(vector a, vector b, vector c) { return TYPED(_mm256_fmadd)(a, b, c); }

INLINE vector load_some(const real *from, long count) {
    return TYPED(_mm256_maskload)(from, (__m256i)(lane_numbers() < (whole)count));
}

INLINE vector zip(vector a, vector b, int high) {
    vector even = TYPED(_mm256_unpacklo)(a, b), odd = TYPED(_mm256_unpackhi)(a, b);
    return high ? TYPED(_mm256_permute2f128)(even, odd, 0x31) : TYPED(_mm256_permute2f128)(even, odd, 0x20);
}

#else
INLINE vector multiply_add(vector a, vector b, vector c) { return a * b + c; }

INLINE vector load_some(const real *from, long count) {
    if (count == LANES) return load(from);
    vector value = {0};
    UNROLLED (int i = 0; i < LANES - 1; i++)
        if (i < count) value[i] = from[i];
    return value;
}

INLINE vector zip(vector a, vector b, int high) {
    vector mixed = {0};
    UNROLLED (int i = 0; i < LANES; i++) mixed[i] = (i & 1 ? b : a)[i / 2 + high * (LANES / 2)];
    return mixed;
}
#endif
#endif

/* sum + a b. Written out, it keeps the sum in one register: the compiler's own moves sums about in an unrolled loop. */
INLINE vector add_product(vector sum, vector a, vector b) {
#if NATIVE_BYTES > 16 && REAL_BYTES == 4
    __asm__("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
#elif NATIVE_BYTES > 16
    __asm__("vfmadd231pd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
#else
    sum += a * b;
#endif
    return sum;
}

/* As load_some, but a plain load where the count is known to be full. */
INLINE vector load_up_to(const real *from, long count) {
    return __builtin_constant_p(count) && count == LANES ? load(from) : load_some(from, count);
}

/* Transposes a square held in registers: log2(LANES) perfect shuffles. */
INLINE void transpose(vector square[LANES]) {
    UNROLLED (int round = 0; round < __builtin_ctz(LANES); round++) {
        vector next[LANES];
        UNROLLED (int i = 0; i < LANES; i++) next[i] = zip(square[i / 2], square[i / 2 + LANES / 2], i & 1);
        UNROLLED (int i = 0; i < LANES; i++) square[i] = next[i];
    }
}

/* Lane i of the result is the sum of the lanes of sums[i]. */
INLINE vector totals(const vector *sums, int integers) {
    vector half[LANES];
    UNROLLED (int i = 0; i < LANES; i++) half[i] = sums[i];
    UNROLLED (int round = 1; round <= __builtin_ctz(LANES); round++) {
        const int count = LANES >> round;
        UNROLLED (int i = 0; i < count; i++) {
            const vector low = zip(half[i], half[i + count], 0), high = zip(half[i], half[i + count], 1);
            if (integers) half[i] = (vector)((wholes)low + (wholes)high);
            else half[i] = low + high;
        }
    }
    return half[0];
}
