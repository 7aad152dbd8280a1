/* A few columns of B against an A that is not packed, both contiguous along K: vectors run along K, and nothing is copied. */

#define DOT_COLUMNS 4

INLINE void dot_step(vector *sum, const char *const *rows, const char *b, long k, long count) {
    const vector factor = load_as(IN, b + k * SIZE(IN), count);
    UNROLLED (int r = 0; r < LANES; r++) {
        const vector part = load_as(IN, rows[r] + k * SIZE(IN), count);
        sum[r] = IN == I8 ? (vector)((words)sum[r] + (words)part * (words)factor) : multiply_add(part, factor, sum[r]);
    }
}

/* Lane r is the product of a column with row r, or with the last row where there are fewer. The next rows are prefetched. */
static vector dot_rows(matrix a, range rows, const char *b, long length, const char *ahead, long ahead_step) {
    const char *starts[LANES];
    vector sum[LANES];
    UNROLLED (int r = 0; r < LANES; r++) starts[r] = element(a, MIN(rows.from + r, rows.to - 1), 0), sum[r] = splat(0);
    long k = 0;
    for (; k + LANES <= length; k += LANES, ahead += ahead_step) {
        UNROLLED (int at = 0; at < LANES * LANES * SIZE(IN); at += LINE) __builtin_prefetch(ahead + at, 0, 2);
        dot_step(sum, starts, b, k, LANES);
    }
    if (k < length) dot_step(sum, starts, b, k, length - k);
    return totals(sum, IN == I8);
}

static void dot_panel(vector *sums, matrix a, long m, long panel, matrix b, long columns, long length) {
    const range rows = panel_rows(m, panel);
    const long share = ceil_div(LANES * LANES * SIZE(IN), columns);
    for (long row = rows.from; row < rows.to; row += LANES, sums++) {
        const char *const next = element(a, row + LANES < rows.to ? row + LANES : panel_rows(m, panel + 1).from, 0);
        for (long j = 0; j < columns; j++)
            sums[2 * j] = dot_rows(a, (range){row, rows.to}, element(b, j, 0), length, next + j * share * (length / LANES), share);
    }
}
