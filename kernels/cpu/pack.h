/* Copies of blocks of X and Y, laid out as the micro-kernel reads them. */

/* A block as the loops see it: the tile that starts at index i lies at first.at + i * stride. */
typedef struct {
    matrix first;
    long stride;
} panels;

/* Elements from one packed row to the next: an odd number of cache lines, so that rows share no cache set. */
static long row_pitch(long depth) { return (ceil_div(depth * REAL_BYTES, LINE) | 1) * (LINE / REAL_BYTES); }

/* Elements that any packed form of a block fits in, with what whole-vector stores write past its end. */
static long packed_size(long count, long depth, long width) {
    return round_up((round_up(count, width) + LANES) * row_pitch(depth + LANES), LINE);
}

/* to[j * to_pitch + i] = from[i * from_pitch + j], for i below `lines`, rounded up to whole vectors. */
static void copy_transposed(real *to, long to_pitch, const real *from, long from_pitch, long lines, long length) {
    for (long i = 0; i < lines; i += LANES)
        for (long j = 0; j < length; j += LANES) {
            vector square[LANES];
            const real *source = from + i * from_pitch + j;
            real *target = to + j * to_pitch + i;
            if (i + LANES <= lines && j + LANES <= length) {
                UNROLLED (int r = 0; r < LANES; r++, ADVANCE(source, from_pitch)) square[r] = load(source);
                transpose(square);
                UNROLLED (int r = 0; r < LANES; r++, ADVANCE(target, to_pitch)) store(target, square[r]);
                continue;
            }
            const long count = MIN(length - j, LANES);
            UNROLLED (int r = 0; r < LANES; r++, ADVANCE(source, from_pitch))
                square[r] = i + r < lines ? load_some(source, count) : splat(0);
            transpose(square);
            UNROLLED (int r = 0; r < LANES; r++, ADVANCE(target, to_pitch))
                if (r < count) store(target, square[r]);
        }
}

/* Writes whole vectors. */
INLINE void copy_run(real *to, const real *from, long length) {
    long i = 0;
    for (; i + LANES <= length; i += LANES) store(to + i, load(from + i));
    if (i < length) store(to + i, load_some(from + i, length - i));
}

/* Each of the `count` rows becomes contiguous along K. */
static panels pack_rows(real *to, matrix from, long count, long depth) {
    const long pitch = row_pitch(depth);
    if (from.step == 1)
        for (long i = 0; i < count; i++) copy_run(to + i * pitch, from.at + i * from.pitch, depth);
    else copy_transposed(to, pitch, from.at, from.step, depth, count);
    return (panels){{to, pitch, 1}, pitch};
}

/* Panels of `width` rows, each contiguous across its rows and then along K. */
static panels pack_panels(real *to, matrix from, long count, long depth, long width) {
    enum { BAND = 8 }; /* source lines that are read side by side */
    const long stride = width % LANES ? depth + LANES : depth + 1;
    if (from.pitch != 1)
        for (long i = 0; i < count; i += width)
            copy_transposed(to + i * stride, width, from.at + i * from.pitch, from.pitch, MIN(width, count - i), depth);
    else
        for (long band = 0; band < depth; band += BAND)
            for (long i = 0; i < count; i += width)
                for (long k = band; k < MIN(band + BAND, depth); k++)
                    copy_run(to + i * stride + k * width, from.at + k * from.step + i, MIN(width, count - i));
    return (panels){{to, 1, width}, stride};
}
