/* Where each row of A lies among the panels, and the copies that lay A and B out for the micro-kernel.
 *
 * Panels take turns between the upper and the lower half of A, so that a gate's rows lie beside the up projection's
 * whether or not the weight was known to be gated when it was packed. Needs LINEAR, and MATRIX, with which
 * a panel's depth is padded with zeros to whole chunks, and not only to pieces.
 */

/* Element (i, k) lies `i * pitch + k * step` elements after `at`. */
typedef struct {
    const char *at;
    long pitch, step;
} matrix;

INLINE const char *element(matrix m, long i, long k) { return m.at + (i * m.pitch + k * m.step) * SIZE(IN); }
INLINE long upper_rows(long m) { return LINEAR && m % 2 == 0 ? m / 2 : round_up(ceil_div(m, 2), WIDTH); }
INLINE long panel_count(long m) { return 2 * ceil_div(upper_rows(m), WIDTH); }
INLINE long panel_depth(long k) { return round_up(ceil_div(k, PER_WORD), MATRIX ? CHUNK : STEPS); }

/* It may be empty. */
INLINE range panel_rows(long m, long panel) {
    const long upper = upper_rows(m), from = panel % 2 * upper + panel / 2 * WIDTH;
    return (range){MIN(from, m), MIN(from + WIDTH, panel % 2 ? m : MIN(upper, m))};
}

/* A vector of words from row i, which is contiguous and has `length` elements. Zeros follow them. */
INLINE vector words_along(matrix m, long i, long word, long length) {
    const long k = word * PER_WORD;
    if (k + LANES * PER_WORD <= length) return load((const real *)element(m, i, k));
    vector last = splat(0);
    memcpy(&last, element(m, i, k), MAX(length - k, 0) * SIZE(IN));
    return last;
}

/* One word from each of `count` rows that lie side by side. */
INLINE vector words_across(matrix m, long i, long count, long word, long length) {
    if (PER_WORD == 1) return word < length ? load_as(IN, element(m, i, word), count) : splat(0);
    words joined = {0};
    UNROLLED (int part = 0; part < PER_WORD; part++)
        if (word * PER_WORD + part < length) {
            const words wide = (words)load_as(IN == I8 ? I8 : BF16, element(m, i, word * PER_WORD + part), count);
            joined |= IN == I8 ? (wide & 0xff) << 8 * part : wide >> (16 - 16 * part);
        }
    return (vector)joined;
}

/* The conversion of f16 reads half a vector, so a vector's first elements go before its second ones. */
INLINE void store_words(real *to, vector value) {
    if (IN != F16) return store(to, value);
    const halves both[] = {to_16_bits((words)value & 0xffff), to_16_bits((words)value >> 16)};
    memcpy(to, both, sizeof both);
}

/* The words `depth` of one panel, from rows that are contiguous and have `length` elements. */
static void turn_panel(real *to, matrix a, range rows, range depth, long length) {
    for (long row = rows.from; row < rows.from + WIDTH; row += LANES, to += LANES)
        for (long word = depth.from; word < depth.to; word += LANES) {
            vector square[LANES];
            real *const target = to + (word - depth.from) * WIDTH;
            if (row + LANES <= rows.to && (word + LANES) * PER_WORD <= length) {
                const char *source = element(a, row, word * PER_WORD);
                UNROLLED (int r = 0; r < LANES; r++, ADVANCE(source, a.pitch * SIZE(IN))) square[r] = load((const real *)source);
                transpose(square);
                UNROLLED (int r = 0; r < LANES; r++) store_words(target + r * WIDTH, square[r]);
                continue;
            }
            vector ragged[LANES];
            for (int r = 0; r < LANES; r++) ragged[r] = row + r < rows.to ? words_along(a, row + r, word, length) : splat(0);
            transpose(ragged);
            for (int r = 0; r < MIN(LANES, depth.to - word); r++) store_words(target + r * WIDTH, ragged[r]);
        }
}

/* The same for several panels, `stride` apart, of any A. Columns are read a band at a time, each from end to end. */
static void pack_panels(real *to, long stride, matrix a, long m, range panels, range depth, long length) {
    enum { BAND = 8 };
    if (a.step == 1) {
        for (long p = panels.from; p < panels.to; p++, to += stride) turn_panel(to, a, panel_rows(m, p), depth, length);
        return;
    }
    for (long band = depth.from; band < depth.to; band += BAND)
        for (long p = panels.from; p < panels.to; p++) {
            const range rows = panel_rows(m, p);
            real *target = to + (p - panels.from) * stride + (band - depth.from) * WIDTH;
            for (long word = band; word < MIN(band + BAND, depth.to); word++)
                UNROLLED (long i = 0; i < WIDTH; i += LANES, target += LANES) {
                    UNROLLED (int part = 0; part < PER_WORD; part++)
                        __builtin_prefetch(element(a, rows.from + i, (word + BAND) * PER_WORD + part));
                    store_words(target, words_across(a, rows.from + i, rows.to - rows.from - i, word, length));
                }
        }
}

INLINE long factor_pitch(long depth) { return round_up(depth, CHUNK) * PARTS; }

INLINE vector factors_of(vector raw, int part) {
#if PAIRS
    return zip(byte_pairs(raw, 0), byte_pairs(raw, 1), part);
#endif
    return PARTS == 1 ? raw : load_as(IN, (const char *)&raw + part * LANES * SIZE(IN), LANES);
}

/* Stores a vector of one column's words as pieces that lie `spacing` factors apart. Returns what cancels an OFFSET. */
INLINE words store_factors(real *to, const long piece, long spacing, vector raw) {
    words total = {0};
    UNROLLED (int part = 0; part < PARTS; part++) {
        const vector factors = factors_of(raw, part);
        UNROLLED (int at = 0; at < LANES; at += piece, to += spacing) memcpy(to, (const real *)&factors + at, piece * REAL_BYTES);
    }
    UNROLLED (int byte = 0; byte < 4 * OFFSET; byte++) total -= (words)((signed_words)((words)raw << 8 * byte) >> 24) << 7;
    return total;
}

INLINE void add_offset(whole *offset, words parts) {
    UNROLLED (int i = 0; i < WORDS * OFFSET; i++) *offset = (uint32_t)*offset + parts[i];
}

/* The words `depth` of some columns of B, in a stack of `height` columns whose first piece is that of `depth.from`. */
INLINE void prepare_stack(real *to, whole *offsets, const long piece, long height, matrix b, range columns, range depth, long length) {
    const long count = columns.to - columns.from, spacing = height * piece;
    for (long j = 0; j < count && b.step == 1; j++) {
        words offset = {0};
        for (long word = depth.from; word < depth.to; word += LANES) {
            const vector raw = words_along(b, columns.from + j, word, length);
            offset += store_factors(to + j * piece + (word - depth.from) * PARTS * height, piece, spacing, raw);
        }
        add_offset(offsets + j, offset);
    }
    for (long first = 0; first < count && b.step != 1; first += LANES)
        for (long word = depth.from; word < depth.to; word += LANES) {
            vector square[LANES];
            /* A whole vector may run on into the next row, if there is one. Those lanes are not stored. */
            const long left = count - first, readable = (word + LANES) * PER_WORD < length && b.step >= LANES ? LANES : left;
            UNROLLED (int r = 0; r < LANES; r++) square[r] = words_across(b, columns.from + first, readable, word + r, length);
            transpose(square);
            for (long r = 0; r < MIN(left, LANES); r++) {
                real *const target = to + (first + r) * piece + (word - depth.from) * PARTS * height;
                add_offset(offsets + first + r, store_factors(target, piece, spacing, square[r]));
            }
        }
}

/* One tile's columns, of which `skipped` words are prepared already. */
static void prepare_tile(real *to, whole *offsets, long pitch, long side, matrix b, range columns, range depth, long skipped, long length) {
    const long count = columns.to - columns.from;
    if (OFFSET && !skipped) memset(offsets, 0, count * sizeof *offsets);
    if (!MATRIX || side == 1) return prepare_stack(to + skipped * PARTS * count, offsets, PIECE, count, b, columns, depth, length);
    for (long j = 0; j < count; j += side) {
        const range stack = {columns.from + j, MIN(columns.from + j + side, columns.to)};
        prepare_stack(to + j * pitch + skipped * side, offsets + j, CHUNK, side, b, stack, depth, length);
    }
}
