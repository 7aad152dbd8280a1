/* A few columns of B against a quantised A, which is unpacked in registers and never rounded. Vectors run along K.
 *
 * A span is the weights of one vector of words. B is laid out to match: for each span, the factors of every word's first
 * code, then of its second, and so on. A lane's products share a scale, so they are summed before it is applied. An int4
 * zero point is taken off by the table that turns codes into bf16, where a whole span has the same. Otherwise it is taken
 * off by the sum of the lane's factors, which follows them.
 */
#define SPAN (LANES * CODES)
#define TURNS (EXTENDED ? CODES / 2 : CODES) /* multiplications of a span; the bf16 instruction takes two codes of a word */
#define SPAN_GROUPS (GROUP && GROUP < SPAN ? SPAN / MAX(GROUP, 1) : 1)
#define TABLES (EXTENDED && NATIVE_BYTES == 64 && CODES == 8)
#define TOTALS (WEIGHTS == INT4 && !(TABLES && SPAN_GROUPS == 1))
#define SPAN_VECTORS (TURNS + TOTALS)
#define TILE_COLUMNS 4
#define MOST_TILE_ROWS 4
#define MOST_DOT_COLUMNS 32

INLINE long column_vectors(long length) { return ceil_div(length, SPAN) * SPAN_VECTORS; }

/* Of two vectors that are exact in bf16. */
INLINE vector bf16_pair(vector low, vector high) { return (vector)((words)low >> 16 | (words)high); }

static void spread_column(vector *to, const char *b, long length) {
    for (long k = 0; k < length; k += SPAN, to += SPAN_VECTORS) {
        vector values[CODES], next[CODES], total = splat(0);
        UNROLLED (int i = 0; i < CODES; i++) values[i] = load_as(IN, b + (k + i * LANES) * SIZE(IN), length - k - i * LANES);
        UNROLLED (int round = 0; round < __builtin_ctz(LANES); round++) {
            UNROLLED (int i = 0; i < CODES; i++) next[i] = zip(values[i / 2], values[i / 2 + CODES / 2], i & 1);
            UNROLLED (int i = 0; i < CODES; i++) values[i] = next[i];
        }
        UNROLLED (int i = 0; i < CODES; i++) total -= values[i];
        UNROLLED (int i = 0; i < TURNS; i++)
            to[i] = EXTENDED ? bf16_pair(values[i], values[i + CODES - TURNS]) : values[i] * (1 / weight_of_place(i));
        if (TOTALS) to[TURNS] = total;
    }
}

/* The sixteen codes in bf16, twice over, for the span at k. */
INLINE words table_of(const char *scales, long k) {
#if TABLES
    static const _Alignas(LINE) uint16_t e2m1[] = {0x0000, 0x3f00, 0x3f80, 0x3fc0, 0x4000, 0x4040, 0x4080, 0x40c0,
                                                   0x8000, 0xbf00, 0xbf80, 0xbfc0, 0xc000, 0xc040, 0xc080, 0xc0c0};
    static const _Alignas(LINE) uint16_t from_minus_16[] = {
        0xc180, 0xc170, 0xc160, 0xc150, 0xc140, 0xc130, 0xc120, 0xc110, 0xc100, 0xc0e0, 0xc0c0, 0xc0a0, 0xc080, 0xc040, 0xc000, 0xbf80,
        0x0000, 0x3f80, 0x4000, 0x4040, 0x4080, 0x40a0, 0x40c0, 0x40e0, 0x4100, 0x4110, 0x4120, 0x4130, 0x4140, 0x4150, 0x4160, 0x4170};
    const void *const first = WEIGHTS == MXFP4 ? e2m1 : from_minus_16 + 16 - (TOTALS ? 0 : scale_word(scales, GROUP_OF(k)) & 15);
    return (words)_mm512_broadcast_i64x4(_mm256_loadu_si256(first));
#endif
    return (words){0};
}

INLINE vector turn_of(words word, words table, const int i) {
    if (!EXTENDED) return code_of(word, i);
#if TABLES
    return (vector)look_up_halves(table, word >> 4 * i);
#else
    const int other = i + CODES - TURNS;
    return bf16_pair(code_of(word, i) * (1 / weight_of_place(i)), code_of(word, other) * (1 / weight_of_place(other)));
#endif
}

INLINE vector add_turn(vector sum, vector weights, vector factors) {
#if EXTENDED
    DOT_WORDS(vdpbf16ps, sum, weights, factors);
    return sum;
#else
    return add_product(sum, weights, factors);
#endif
}

/* Each lane's word of scales, in the span at k, of which `count` weights exist. */
INLINE words span_scales(const char *scales, long k, long count) {
    const words places = (words)lane_numbers() / (LANES / SPAN_GROUPS);
    words all = scale_word(scales, GROUP_OF(k)) + (words){0};
#if NATIVE_BYTES == 64
    if (SPAN_GROUPS == 4 && count == SPAN) {
        const void *const from = scales + GROUP_OF(k) * SCALE_BYTES;
        const __m128i four = SCALE_BYTES == 4 ? _mm_loadu_si128(from) : _mm_cvtepu8_epi32(_mm_cvtsi32_si128(*(const int *)from));
        return (words)_mm512_permutexvar_epi32((__m512i)places, _mm512_castsi128_si512(four));
    }
#endif
    UNROLLED (int g = 1; g < SPAN_GROUPS; g++)
        if (g * GROUP < count) all = pick(places == g, scale_word(scales, GROUP_OF(k) + g) + (words){0}, all);
    KEEP(all); /* or the compiler masks the scalar, and then broadcasts from a register */
    return all;
}

/* A vector's worth of rows, with some columns. */
typedef struct {
    const char *codes[LANES], *scales[LANES];
    const vector *b;
    long length, b_pitch;
    const char *ahead; /* what to prefetch, */
    long ahead_step;   /* and how far that moves with each vector of codes */
    vector sums[TILE_COLUMNS][LANES];
} strip;

INLINE void add_span(vector sum[][MOST_TILE_ROWS], const strip *s, long first, const vector *b, long k, long count,
                     const int rows, const int columns) {
    words word[MOST_TILE_ROWS], scale[MOST_TILE_ROWS], table[MOST_TILE_ROWS];
    vector part[TILE_COLUMNS][MOST_TILE_ROWS];
    UNROLLED (int r = 0; r < rows; r++) {
        word[r] = load_codes(s->codes[first + r] + (unsigned long)k / PER_BYTE, count / PER_BYTE);
        table[r] = table_of(s->scales[first + r], k);
        if (GROUP) scale[r] = span_scales(s->scales[first + r], k, count);
        UNROLLED (int j = 0; j < columns; j++)
            part[j][r] = !GROUP ? sum[j][r] : TOTALS ? zero_of(scale[r]) * b[j * s->b_pitch + TURNS] : splat(0);
    }
    UNROLLED (int i = 0; i < TURNS; i++)
        UNROLLED (int r = 0; r < rows; r++) {
            const vector weights = turn_of(word[r], table[r], i);
            UNROLLED (int j = 0; j < columns; j++) part[j][r] = add_turn(part[j][r], weights, b[j * s->b_pitch + i]);
        }
    UNROLLED (int r = 0; r < rows; r++)
        UNROLLED (int j = 0; j < columns; j++) sum[j][r] = GROUP ? add_product(sum[j][r], part[j][r], scale_of(scale[r])) : part[j][r];
}

INLINE void multiply_strip(strip *s, const int rows, const int columns) {
    const char *ahead = s->ahead;
    for (long first = 0; first < LANES; first += rows) {
        vector sum[TILE_COLUMNS][MOST_TILE_ROWS];
        UNROLLED (int j = 0; j < columns; j++)
            UNROLLED (int r = 0; r < rows; r++) sum[j][r] = splat(0);
        const vector *b = s->b;
        long k = 0;
        for (; k + SPAN <= s->length; k += SPAN, b += SPAN_VECTORS, ahead += rows * s->ahead_step) {
            UNROLLED (int at = 0; at < rows * VECTOR_BYTES; at += LINE) __builtin_prefetch(ahead + at, 0, 2);
            add_span(sum, s, first, b, k, SPAN, rows, columns);
        }
        if (k < s->length) add_span(sum, s, first, b, k, s->length - k, rows, columns);
        UNROLLED (int r = 0; r < rows; r++) {
            const real factor = GROUP ? 1 : scale_of(span_scales(s->scales[first + r], 0, SPAN))[0];
            UNROLLED (int j = 0; j < columns; j++) s->sums[j][first + r] = sum[j][r] * factor;
        }
    }
    s->ahead = ahead;
}

#define TILE_ROWS(columns) ((columns) <= (VECTOR_BYTES == 64 ? 2 : 1) * (GROUP ? 1 : 2) ? 4 : 2)

static __attribute__((noinline)) void multiply_columns(strip *s, long columns) {
    if (columns == 1) multiply_strip(s, TILE_ROWS(1), 1);
    else if (columns == 2) multiply_strip(s, TILE_ROWS(2), 2);
    else if (columns == 3) multiply_strip(s, TILE_ROWS(3), 3);
    else multiply_strip(s, TILE_ROWS(4), 4);
}

/* As dot_panel, from columns that spread_column laid out. The last row stands in for any that are missing. */
static void dot_codes(vector *sums, coded a, range rows, const vector *b, long columns, long length) {
    const long tiles = ceil_div(columns, TILE_COLUMNS);
    strip s;
    s.length = length, s.b_pitch = column_vectors(length), s.ahead_step = ceil_div(VECTOR_BYTES, tiles);
    for (long row = rows.from; row < rows.to; row += LANES, sums++) {
        for (int r = 0; r < LANES; r++) {
            const long own = MIN(row + r, rows.to - 1);
            s.codes[r] = a.codes + own * a.pitch, s.scales[r] = scales_of(a, own);
        }
        s.ahead = s.codes[0] + LANES * a.pitch;
        for (long at = 0; at < LANES / BLOCK_ROWS * a.scale_pitch; at += LINE) __builtin_prefetch(scales_of(a, row + LANES) + at, 0, 2);
        for (long index = 0; index < tiles; index++) {
            const range some = part_of(columns, 1, tiles, index);
            s.b = b + some.from * s.b_pitch;
            multiply_columns(&s, some.to - some.from);
            for (long j = some.from; j < some.to; j++) sums[2 * j] = totals(s.sums[j - some.from], 0);
        }
    }
}
