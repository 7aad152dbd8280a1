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

static __attribute__((noinline)) vector gather_words(matrix m, long i, long k, long count) {
    vector gathered = splat(0);
    if (m.step == 1) memcpy(&gathered, element(m, i, k), MAX(count, 0) * SIZE(IN));
    else
        for (long at = 0; at < count; at++) memcpy((char *)&gathered + at * SIZE(IN), element(m, i, k + at), SIZE(IN));
    return gathered;
}

/* A vector of words from row i, which has `length` elements. Zeros follow them. */
INLINE vector words_along(matrix m, long i, long word, long length) {
    const long k = word * PER_WORD, count = MIN(length - k, LANES * PER_WORD);
    if (m.step == 1 && count == LANES * PER_WORD) return load((const real *)element(m, i, k));
    return gather_words(m, i, k, count);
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

/* The words `depth` of one panel, from rows of `length` elements. */
static void pack_panel(real *to, matrix a, range rows, range depth, long length) {
    if (a.step != 1) {
        for (long word = depth.from; word < depth.to; word++)
            for (long row = rows.from; row < rows.from + WIDTH; row += LANES, to += LANES)
                store_words(to, words_across(a, row, rows.to - row, word, length));
        return;
    }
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

INLINE long factor_pitch(long depth) { return round_up(depth, CHUNK) * PARTS; }

INLINE vector factors_of(vector raw, int part) {
#if PAIRS
    return zip(byte_pairs(raw, 0), byte_pairs(raw, 1), part);
#endif
    return PARTS == 1 ? raw : load_as(IN, (const char *)&raw + part * LANES * SIZE(IN), LANES);
}

/* The words `depth` of one column of B, as pieces that lie `spacing` factors apart. Returns what cancels an OFFSET. */
INLINE whole prepare_column(real *to, const long piece, long spacing, matrix b, long column, range depth, long length) {
    signed_words total = {0};
    for (long word = depth.from; word < depth.to; word += LANES) {
        const vector raw = words_along(b, column, word, length);
        UNROLLED (int part = 0; part < PARTS; part++) {
            const vector factors = factors_of(raw, part);
            UNROLLED (int at = 0; at < LANES; at += piece, to += spacing) memcpy(to, (const real *)&factors + at, piece * REAL_BYTES);
        }
        UNROLLED (int byte = 0; byte < 4 * OFFSET; byte++) total += (signed_words)((words)raw << 8 * byte) >> 24;
    }
    uint32_t sum = 0;
    UNROLLED (int i = 0; i < WORDS * OFFSET; i++) sum += total[i];
    return sum * -128;
}

/* One tile's columns. */
static void prepare_tile(real *to, whole *offsets, long pitch, long side, matrix b, range columns, range depth, long length) {
    const long count = columns.to - columns.from;
    for (long j = 0; j < count; j++)
        if (MATRIX && side > 1)
            prepare_column(to + (j & -side) * pitch + j % side * CHUNK, CHUNK, side * CHUNK, b, columns.from + j, depth, length);
        else offsets[j] = prepare_column(to + j * PIECE, PIECE, count * PIECE, b, columns.from + j, depth, length);
}
