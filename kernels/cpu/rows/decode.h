/* Panels of a quantised A, for many columns. Words of codes are transposed, so that a lane is a row with a scale of its
 * own, and then each weight is scaled and rounded to IN. */

/* Two vectors of weights that follow one another along K, as a panel holds them. */
INLINE void store_pair(real *to, vector first, vector second) {
    if (IN == F16) {
        const halves both[] = {to_f16((words)first), to_f16((words)second)};
        memcpy(to, both, sizeof both);
        return;
    }
#if EXTENDED && NATIVE_BYTES == 64
    words both;
    __asm__("vcvtne2ps2bf16 %1, %2, %0" : "=v"(both) : "v"(first), "v"(second));
    store(to, (vector)look_up_halves(both, (words)lane_numbers() * 0x10001 + (LANES << 16)));
#else
    words both[] = {(words)first, (words)second};
    UNROLLED (int i = 0; i < 2; i++) both[i] += (0x7fff + (both[i] >> 16 & 1)) & (words)((vector)both[i] == (vector)both[i]);
    store(to, (vector)(both[0] >> 16 | (both[1] & 0xffff0000)));
#endif
}

/* The elements `along` of a vector's worth of rows. The last row stands in for any that are missing. */
static void decode_rows(real *to, coded a, range rows, range along, long ahead) {
    const char *codes[LANES], *scales[LANES];
    for (int r = 0; r < LANES; r++) {
        const long row = MIN(rows.from + r, rows.to - 1);
        codes[r] = a.codes + row * a.pitch, scales[r] = scales_of(a, row);
    }
    vector factors[CODES] = {0}, addend = {0};
    for (long k = along.from; k < along.to;) {
        const long at = k / PER_BYTE, left = a.pitch - at;
        vector square[LANES];
        if (left >= VECTOR_BYTES)
            UNROLLED (int r = 0; r < LANES; r++) {
                square[r] = load((const real *)(codes[r] + at));
                __builtin_prefetch(codes[r] + at + ahead, 0, 2);
            }
        else
            for (int r = 0; r < LANES; r++) square[r] = (vector)load_codes(codes[r] + at, MAX(left, 0));
        transpose(square);
        for (int word = 0; word < LANES && k < along.to; word++, k += CODES) {
            if (k == along.from || GROUP_OF(k) != GROUP_OF(k - 1)) {
                words own = {0};
                UNROLLED (int r = 0; r < LANES; r++) own[r] = scale_word(scales[r], GROUP_OF(k));
                UNROLLED (int i = 0; i < CODES; i++) factors[i] = scale_of(own) * (1 / weight_of_place(i));
                if (WEIGHTS == INT4) addend = -zero_of(own) * scale_of(own);
            }
            UNROLLED (int i = 0; i < CODES; i += 2, to += WIDTH) {
                const vector first = multiply_add(code_of((words)square[word], i), factors[i], addend);
                store_pair(to, first, multiply_add(code_of((words)square[word], i + 1), factors[i + 1], addend));
            }
        }
    }
}

/* As pack_panels. The rows of the next panels are prefetched. */
static void decode_panels(real *to, long stride, coded a, long m, range panels, range depth) {
    const long ahead = ceil_div(panels.to - panels.from, 2) * WIDTH * a.pitch;
    for (long p = panels.from; p < panels.to; p++, to += stride)
        for (long half = 0; half < WIDTH; half += LANES) {
            const range rows = panel_rows(m, p), along = {depth.from * PER_WORD, depth.to * PER_WORD};
            decode_rows(to + half, a, (range){rows.from + half, rows.to}, along, ahead);
        }
}
