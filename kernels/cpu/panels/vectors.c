/* The micro-kernel of the vector units: vectors run across a panel's rows, and each factor of B is broadcast.
 * Where the processor cannot multiply a narrow type, the panel is widened in registers. Needs PANELS and COLUMNS. */
#include "contract.h"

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
    sum = add_product(sum, a, b);
#endif
    return sum;
}

INLINE vector broadcast(const real *factor) {
    typedef whole __attribute__((may_alias)) bits;
    return IN == I8 || EXTENDED ? (vector)(*(const bits *)factor + (wholes){0}) : splat(*factor);
}

INLINE void step(vector sum[][2 * MOST_PANELS], const real *a, long stride, const real *b, int part, const int panels,
                 const int columns) {
    vector row[2 * MOST_PANELS], factor[COLUMNS];
    if (columns >= 2 * panels) { /* the shorter side of the tile stays in registers */
        UNROLLED (int i = 0; i < 2 * panels; i++) row[i] = part_of(a + i / 2 * stride + i % 2 * LANES, part);
        UNROLLED (int j = 0; j < columns; j++) {
            factor[j] = broadcast(b + j * PIECE);
            UNROLLED (int i = 0; i < 2 * panels; i++) sum[j][i] = accumulate(sum[j][i], row[i], factor[j]);
        }
        return;
    }
    UNROLLED (int j = 0; j < columns; j++) factor[j] = broadcast(b + j * PIECE);
    UNROLLED (int i = 0; i < 2 * panels; i++) {
        row[i] = part_of(a + i / 2 * stride + i % 2 * LANES, part);
        UNROLLED (int j = 0; j < columns; j++) sum[j][i] = accumulate(sum[j][i], row[i], factor[j]);
    }
}

INLINE void prefetch(const char *ahead, long stride, const int panels, const int from, const int to) {
    UNROLLED (int p = 0; p < panels; p++)
        UNROLLED (int at = from; at < to; at += LINE) __builtin_prefetch(ahead + p * stride * REAL_BYTES + at, 0, 2);
}

INLINE void put(vector sum[][2 * MOST_PANELS], vector *sums, long stride, int add, const int panels, const int columns) {
    if (add)
        UNROLLED (int j = 0; j < columns; j++)
            UNROLLED (int i = 0; i < 2 * panels; i++) {
                const vector before = sums[i / 2 * stride + 2 * j + i % 2];
                sum[j][i] = IN == I8 ? (vector)((words)sum[j][i] + (words)before) : sum[j][i] + before;
            }
    UNROLLED (int j = 0; j < columns; j++)
        UNROLLED (int i = 0; i < 2 * panels; i++) sums[i / 2 * stride + 2 * j + i % 2] = sum[j][i];
}

INLINE void multiply_tile(const tile *t, const int panels, const int columns) {
    const long stride = t->a_stride, ahead_step = t->ahead_step, run = (IN == F32 ? t->run : t->depth) * WIDTH;
    const real *a = t->a, *b = t->b, *const end = a + t->depth * WIDTH;
    const char *ahead = t->ahead;
    int add = t->add;
    do {
        vector sum[COLUMNS][2 * MOST_PANELS];
        UNROLLED (int j = 0; j < columns; j++)
            UNROLLED (int i = 0; i < 2 * panels; i++)
                sum[j][i] = OFFSET && t->offsets ? (vector)(t->offsets[j] + (wholes){0}) : splat(0);
        for (const real *const stop = a + MIN(run, end - a); a != stop; a += STEPS * WIDTH) {
            prefetch(ahead, stride, panels, 0, LINE);
            if (ahead_step > LINE) prefetch(ahead, stride, panels, LINE, STEPS * WIDTH * REAL_BYTES);
            UNROLLED (int f = 0; f < PIECE; f++) {
                step(sum, a + f / PARTS * WIDTH, stride, b + f, f % PARTS, panels, columns);
                __asm__("" : "+r"(a)); /* a word is loaded again for each part, since no register is free to keep it */
            }
            b += columns * PIECE, ahead += ahead_step;
        }
        put(sum, t->sums, t->sums_stride, add, panels, columns);
        add = 1;
    } while (IN == F32 && a != end);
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
