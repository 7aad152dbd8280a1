/* The contract between the driver of packed panels and a micro-kernel. Needs IN, the type of A and B, and EXTENDED,
 * which says that the processor multiplies that type itself: AVX-512 bf16 or VNNI.
 *
 * A word is one `real` in size, and holds PER_WORD elements that follow one another along K. A panel is WIDTH rows of A:
 * the first word of each, then the second word of each, and so on. Vector and matrix units all read this one layout.
 * B is prepared as factors, each of which one instruction multiplies with a vector: PARTS of them for each word.
 * A tile's columns are stacked: a piece of each in turn, so that the micro-kernel reads B from one address upwards.
 */
#include "../vector.h"
#include "types.h"

#define WIDTH (2 * LANES)
#define PER_WORD (REAL_BYTES / SIZE(IN))
#define PAIRS (IN == I8 && !EXTENDED && NATIVE_BYTES == 32) /* a factor is two 16-bit integers */
#define PARTS (EXTENDED ? 1 : PAIRS ? 2 : PER_WORD)
#define CHUNK 16 /* words. Blocks along K start at multiples of it, and B is padded to one */
#define PIECE (16 / REAL_BYTES) /* factors, for the vector units; the matrix unit's piece is a chunk */
#define STEPS (PIECE / PARTS)   /* words in that piece */
#define OFFSET (EXTENDED && IN == I8) /* VNNI takes one side unsigned, so it gets A + 128 */
#define MOST_PANELS 4

#ifndef STAND_IN
#define DOT_WORDS(instruction, sum, a, b) __asm__(#instruction " %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b))
#endif

/* The sums of a few panels and a few columns of B. */
typedef struct {
    const real *a, *b;
    vector *sums;                    /* two vectors for each column, one after another */
    long a_stride, sums_stride;      /* between panels */
    long b_pitch;                    /* the factors of a whole column */
    const whole *offsets;            /* with OFFSET, what each column's sums start from, or NULL */
    long depth;                      /* in words, a multiple of STEPS */
    long run;                        /* for f32: the words that are summed by themselves, which keeps the error small */
    int add;                         /* to the sums that are there */
    const char *ahead;               /* what to prefetch, with the same stride for each panel, */
    long ahead_step;                 /* and the bytes of it for each piece */
} tile;

typedef struct micro_kernel {
    int panels, columns; /* the full tile. One of fewer columns may have more panels, */
    int most_panels;     /* up to this many */
    int side;            /* the columns of a matrix register, which are stacked by themselves; 1 for vectors */
    void (*multiply)(const tile *, int panels, int columns);
    void (*begin)(long columns), (*end)(void); /* around a thread's work; may be NULL */
} micro_kernel;

#if PAIRS
/* The even or the odd bytes, as 16-bit integers. */
INLINE vector byte_pairs(vector word, int odd) {
    return (vector)_mm256_srai_epi16(odd ? (__m256i)word : _mm256_slli_epi16((__m256i)word, 8), 8);
}
#endif
