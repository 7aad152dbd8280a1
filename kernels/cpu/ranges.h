/* Lengths, and their division. */

typedef struct {
    long from, to;
} range;

INLINE long ceil_div(long a, long b) { return (a + b - 1) / b; }
INLINE long round_up(long a, long b) { return ceil_div(a, b) * b; }

/* One of `ways` nearly equal parts of a length, cut at multiples of `unit`. */
static range part_of(long length, long unit, long ways, long index) {
    if (ways == 1) return (range){0, length};
    const long units = ceil_div(length, unit);
    return (range){MIN(units * index / ways * unit, length), MIN(units * (index + 1) / ways * unit, length)};
}
