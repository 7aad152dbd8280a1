/* The micro-kernel of the vector units: vectors run across a panel's rows, and each factor of B is broadcast.
 * Where the processor cannot multiply a narrow type, the panel is widened in registers. Needs PANELS and COLUMNS. */
#include "contract.h"

#define GROUP 3 /* columns of B that share a pointer */
#define OFFSET (EXTENDED && IN == I8) /* VNNI takes one side unsigned, so it gets A + 128 */

#ifndef STAND_IN
#define DOT_WORDS(instruction, sum, a, b) __asm__(#instruction " %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b))
#endif

INLINE vector part_of(const real *a, int part) {
    const words word = (words)load(a);
#if PAIRS
    return byte_pairs((vector)word, part);
#endif
    if (OFFSET) return (vector)(word ^ 0x80808080);
    if (PARTS == 1) return (vector)word;
    if (IN == F16) return (vector)from_f16((const char *)a + part * VECTOR_BYTES / 2);
    if (IN == BF16) return (vector)(part ? word & 0xffff0000 : word << 16);
    return (vector)((signed_words)(word << (24 - 8 * part)) >> 24);
}

INLINE vector accumulate(vector sum, vector a, vector b) {
#if OFFSET
    DOT_WORDS(vpdpbusd, sum, a, b);
#elif EXTENDED
    DOT_WORDS(vdpbf16ps, sum, a, b);
#elif PAIRS
    sum = (vector)((words)sum + (words)_mm256_madd_epi16((__m256i)a, (__m256i)b));
    __asm__("" : "+x"(sum)); /* or the compiler reorders the additions, and runs out of registers */
#elif IN == I8
    sum = (vector)((words)sum + (words)a * (words)b);
#else
    sum = multiply_add(a, b, sum);
#endif
    return sum;
}

INLINE vector broadcast(const real *factor) {
    typedef whole __attribute__((may_alias)) bits;
    return IN == I8 || EXTENDED ? (vector)(*(const bits *)factor + (wholes){0}) : splat(*factor);
}

/* What cancels the offset of A in a column's sums. */
static __attribute__((noinline)) vector correction(const real *b, long depth) {
    vector sum = splat(0);
    uint32_t total = 0;
    for (long k = 0; k < depth; k += LANES) sum = accumulate(sum, (vector)(0x80808080 + (words){0}), load(b + k));
    UNROLLED (int i = 0; i < LANES; i++) total -= ((words)sum)[i];
    return (vector)(total + (words){0});
}

INLINE void step(vector sum[][2 * MOST_PANELS], const real *a, const real *const *b, long k, const char *ahead,
                 long stride, long pitch, const int panels, const int columns) {
    if (VECTOR_BYTES >= 32 || k % 2 == 0)
        UNROLLED (int p = 0; p < panels; p++)
            UNROLLED (int at = 0; at < 2 * VECTOR_BYTES; at += LINE) __builtin_prefetch(ahead + p * stride * REAL_BYTES + at, 0, 2);
    UNROLLED (int part = 0; part < PARTS; part++) {
        vector row[2 * MOST_PANELS], factor[COLUMNS];
#define ROW(i) part_of(a + i / 2 * stride + k * WIDTH + i % 2 * LANES, part)
#define FACTOR(j) broadcast(b[j / GROUP] + j % GROUP * pitch + k * PARTS + part)
        if (columns >= 2 * panels) { /* the shorter side of the tile stays in registers */
            UNROLLED (int i = 0; i < 2 * panels; i++) row[i] = ROW(i);
            UNROLLED (int j = 0; j < columns; j++) {
                factor[j] = FACTOR(j);
                UNROLLED (int i = 0; i < 2 * panels; i++) sum[j][i] = accumulate(sum[j][i], row[i], factor[j]);
            }
        } else {
            UNROLLED (int j = 0; j < columns; j++) factor[j] = FACTOR(j);
            UNROLLED (int i = 0; i < 2 * panels; i++) {
                row[i] = ROW(i);
                if (columns > 1) KEEP(row[i]);
                UNROLLED (int j = 0; j < columns; j++) sum[j][i] = accumulate(sum[j][i], row[i], factor[j]);
            }
        }
    }
}

INLINE void multiply_tile(const tile *t, const int panels, const int columns) {
    enum { STEPS = PARTS == 1 ? 2 : 1 };
    const int groups = (columns + GROUP - 1) / GROUP;
    const long stride = t->a_stride, pitch = t->b_pitch, ahead_step = t->ahead_step;
    const real *a = t->a, *const end = a + t->depth / STEPS * STEPS * WIDTH, *b[(COLUMNS + GROUP - 1) / GROUP];
    const char *ahead = t->ahead;
    vector sum[COLUMNS][2 * MOST_PANELS], start[COLUMNS];
    UNROLLED (int j = 0; j < columns; j++) start[j] = OFFSET ? correction(t->b + j * pitch, t->depth) : splat(0);
    UNROLLED (int j = 0; j < columns; j++)
        UNROLLED (int i = 0; i < 2 * panels; i++) sum[j][i] = start[j];
    UNROLLED (int g = 0; g < groups; g++) b[g] = t->b + g * GROUP * pitch;

    while (a != end) {
        UNROLLED (int k = 0; k < STEPS; k++, ADVANCE(ahead, ahead_step)) step(sum, a, b, k, ahead, stride, pitch, panels, columns);
        ADVANCE(a, STEPS * WIDTH);
        UNROLLED (int g = 0; g < groups; g++) ADVANCE(b[g], STEPS * PARTS);
    }
    if (t->depth % STEPS) step(sum, a, b, 0, ahead, stride, pitch, panels, columns);

    vector *const sums = t->sums;
    const long sums_stride = t->sums_stride;
    if (t->add)
        UNROLLED (int j = 0; j < columns; j++)
            UNROLLED (int i = 0; i < 2 * panels; i++) {
                const vector before = sums[i / 2 * sums_stride + 2 * j + i % 2];
                sum[j][i] = IN == I8 ? (vector)((words)sum[j][i] + (words)before) : sum[j][i] + before;
            }
    UNROLLED (int j = 0; j < columns; j++)
        UNROLLED (int i = 0; i < 2 * panels; i++) sums[i / 2 * sums_stride + 2 * j + i % 2] = sum[j][i];
}

#define DEFINE_TILE(panels, columns) \
    static void tile_##panels##x##columns(const tile *t) { multiply_tile(t, panels, columns); }
#define NAME_TILE(panels, columns) [panels - 1][columns - 1] = tile_##panels##x##columns,
EACH_TILE(DEFINE_TILE)

static void multiply(const tile *t, int panels, int columns) {
    static void (*const tiles[MOST_PANELS][COLUMNS])(const tile *) = {EACH_TILE(NAME_TILE)};
    tiles[panels - 1][columns - 1](t);
}

const micro_kernel gemmsmith_kernel = {PANELS, COLUMNS, MOST_PANELS, 1, multiply};
