/* The dot-product micro-kernel: vectors run along K, so a tile of any height and width wastes no lane.
 * It reads K-contiguous operands in place, and pays for that with one sum across lanes for each element. */
#include "vector.h"
#include "tile.h"

#define PADDED ((MR * NR + LANES - 1) / LANES * LANES)

static __attribute__((noinline)) void write_out(const tile *t, vector *sums, int down, int across) {
    real total[PADDED + LANES];
    for (int i = down * across; i % LANES; i++) sums[i] = splat(0);
    for (int i = 0; i < down * across; i += LANES) store(total + i, t->alpha * totals(sums + i, 0));
    for (int j = 0; j < across; j++)
        for (int i = 0; i < down; i += LANES) {
            const long count = MIN(down - i, LANES);
            vector value = load_some(total + j * down + i, count);
            if (t->in) value = multiply_add(splat(t->beta), load_some(t->in + j * t->in_pitch + i, count), value);
            store_some(t->out + j * t->out_pitch + i, value, count);
        }
}

INLINE void step(vector *sum, const tile *t, const real *x, const real *y, int down, int across, long count) {
    vector column[NR];
    UNROLLED (int j = 0; j < across; j++)
        column[j] = load_up_to(y + j * t->y.pitch, count);
    UNROLLED (int i = 0; i < down; i++) {
        vector row = load_up_to(x + i * t->x.pitch, count);
        KEEP(row);
        UNROLLED (int j = 0; j < across; j++) sum[j * down + i] = multiply_add(row, column[j], sum[j * down + i]);
    }
}

INLINE void multiply(tile *t, const int down, const int across) {
    const real *x = t->x.at, *y = t->y.at;
    const long ragged = t->depth & (LANES - 1);
    vector sum[MR * NR], sums[PADDED];
    UNROLLED (int i = 0; i < down * across; i++) sum[i] = splat(0);

    if (ragged) step(sum, t, x + t->depth - ragged, y + t->depth - ragged, down, across, ragged);
    for (long left = t->depth / LANES; left > 0; left -= FETCH_STEPS) {
        fetch(&t->ahead[0]);
        fetch(&t->ahead[1]);
        long steps = MIN(left, FETCH_STEPS);
        do step(sum, t, x, y, down, across, LANES), x += LANES, y += LANES;
        while (--steps);
    }
    UNROLLED (int i = 0; i < down * across; i++) sums[i] = sum[i];
    write_out(t, sums, down, across);
}

MICRO_KERNEL(DOT)
