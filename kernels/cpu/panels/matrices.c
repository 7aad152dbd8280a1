/* The micro-kernel of AMX: four matrix registers of sums, for one panel and 32 columns or two panels and 16.
 * B is the left factor, a column to each row of a register. Half a panel is the right factor just as it lies. */
#include "contract.h"

#define SIDE 16

typedef struct {
    uint8_t palette, first_row, reserved[14];
    uint16_t bytes[16];
    uint8_t rows[16];
} shapes;

#ifndef STAND_IN
#define CONFIGURE(shapes) __asm__ volatile("ldtilecfg %0" ::"m"(shapes))
#define RELEASE() __asm__ volatile("tilerelease")
#define ZERO(to) __asm__ volatile("tilezero %tmm" #to)
#define MOVE_IN(instruction, to, from, pitch) \
    __asm__ volatile(#instruction " (%0,%1,1), %%tmm" #to ::"r"(from), "r"((long)(pitch)) : "memory")
#define MOVE_OUT(from, to, pitch) __asm__ volatile("tilestored %%tmm" #from ", (%0,%1,1)" ::"r"(to), "r"((long)(pitch)) : "memory")
#define DOT_TILES(instruction, sums, left, right) __asm__ volatile(#instruction " %tmm" #right ", %tmm" #left ", %tmm" #sums)
#endif

#if IN == I8
#define MULTIPLY(sums, left, right) DOT_TILES(tdpbssd, sums, left, right)
#else
#define MULTIPLY(sums, left, right) DOT_TILES(tdpbf16ps, sums, left, right)
#endif
#define LOAD_A(to, from) MOVE_IN(tileloadd, to, from, 2 * LINE)
#define LOAD_B(to, from) MOVE_IN(tileloaddt1, to, from, LINE) /* B passes by, and leaves the panel in the L1 cache */
#define EACH_SUM(DO, first, second) ({ DO(0, first); DO(1, first + 1); if (second) { DO(2, second); DO(3, second + 1); } })
#define START_SUM(which, at) ({ if (t->add) MOVE_IN(tileloadd, which, at, 2 * LINE); else ZERO(which); })
#define STORE_SUM(which, at) MOVE_OUT(which, at, 2 * LINE)

/* Registers 0 to 3 hold sums, 4 and 5 B, and 6 and 7 A. Fewer rows make each instruction shorter. */
static void begin(long columns) {
    _Alignas(LINE) shapes own = {1};
    for (int i = 0; i < 8; i++) own.bytes[i] = LINE, own.rows[i] = i < 6 ? MIN(columns, SIDE) : SIDE;
    CONFIGURE(own);
}

static void end(void) { RELEASE(); }

INLINE void prefetch(const char *from, long bytes) {
    for (long at = 0; at < bytes; at += LINE) __builtin_prefetch(from + at, 0, 2);
}

INLINE void multiply_tile(const tile *t, const int wide, const int tall) {
    vector *const first = t->sums, *const second = wide ? first + t->sums_stride : tall ? first + 2 * SIDE : NULL;
    const long stride = t->a_stride, below = SIDE * t->b_pitch, burst = CHUNK / STEPS * t->ahead_step;
    const real *a = t->a, *b = t->b;
    const char *ahead = t->ahead;
    EACH_SUM(START_SUM, first, second);
    for (long left = t->depth; left > 0; left -= CHUNK, a += CHUNK * WIDTH, b += CHUNK * SIDE, ahead += burst) {
        LOAD_B(4, b);
        LOAD_A(6, a);
        MULTIPLY(0, 4, 6);
        LOAD_A(7, a + LANES);
        MULTIPLY(1, 4, 7);
        prefetch(ahead, burst);
        if (tall) {
            LOAD_B(5, b + below);
            MULTIPLY(2, 5, 6);
            MULTIPLY(3, 5, 7);
        } else if (wide) {
            LOAD_A(6, a + stride);
            MULTIPLY(2, 4, 6);
            LOAD_A(7, a + stride + LANES);
            MULTIPLY(3, 4, 7);
            prefetch(ahead + stride * REAL_BYTES, burst);
        }
    }
    EACH_SUM(STORE_SUM, first, second);
}

static void multiply(const tile *t, int panels, int columns) {
    if (panels > 1) multiply_tile(t, 1, 0);
    else if (columns > SIDE) multiply_tile(t, 0, 1);
    else multiply_tile(t, 0, 0);
}

const micro_kernel gemmsmith_kernel = {1, 2 * SIDE, 2, SIDE, multiply, begin, end};
