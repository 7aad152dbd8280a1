/* Quantised weights as core/weights.py lays them out, a vector of 32-bit words at a time.
 * Needs WEIGHTS, the format, and GROUP, the weights of a row that share a scale, or 0 for all. */
#define CODES (WEIGHTS >= INT4 ? 8 : 4) /* in a word */
#define PER_BYTE (CODES / 4)
#define SCALE_BYTES (WEIGHTS == MXFP4 ? 1 : 4)
#define BLOCK_ROWS (WEIGHTS == FP8_BLOCK ? 128 : 1) /* that share their scales */
#define GROUP_OF(k) (GROUP ? (unsigned long)(k) / MAX(GROUP, 1) : 0)

typedef struct {
    const char *codes, *scales;
    long pitch, scale_pitch; /* bytes of a row */
} coded;

INLINE coded coded_at(const char *codes, const char *scales, long k) {
    return (coded){codes, scales, k / PER_BYTE, (GROUP ? GROUP_OF(k) : 1) * SCALE_BYTES};
}

INLINE const char *scales_of(coded a, long row) { return a.scales + (unsigned long)row / BLOCK_ROWS * a.scale_pitch; }

INLINE uint32_t scale_word(const char *scales, long group) {
    uint32_t word = 0;
    memcpy(&word, scales + group * SCALE_BYTES, SCALE_BYTES);
    return word;
}

/* Zeros follow the first `bytes`. */
INLINE words load_codes(const char *from, long bytes) {
    words some = {0};
    if (bytes >= VECTOR_BYTES) return (words)load((const real *)from);
    memcpy(&some, from, bytes);
    return some;
}

INLINE vector converted(words value) {
#if NATIVE_BYTES == 64
    return _mm512_cvtepi32_ps((__m512i)value);
#elif NATIVE_BYTES == 32
    return _mm256_cvtepi32_ps((__m256i)value);
#elif __GNUC__ >= 9 || defined(__clang__)
    return __builtin_convertvector((signed_words)value, vector);
#else
    vector result = {0};
    UNROLLED (int i = 0; i < LANES; i++) result[i] = (int32_t)value[i];
    return result;
#endif
}

/* The small float in a word's lowest bits: a sign, then `width` bits of which the last `fraction` are its fraction. */
INLINE words small_float(words code, const int width, const int fraction, const int bias) {
    const words size = code & ((1 << width) - 1);
    const words tiny = (words)(converted(size) * (2.0f / (1 << (bias + fraction))));
    const words usual = (size << (23 - fraction)) + ((127 - bias) << 23);
    return code >> width << 31 | pick((signed_words)size < 1 << fraction, tiny, usual);
}

INLINE vector from_e4m3(words code) {
    return (vector)(small_float(code, 7, 3, 7) | ((words)((code & 0x7f) == 0x7f) & 0x7fc00000));
}

/* An int4 code is converted where it lies in its half of a word, which saves shifts and makes it so many times too large. */
INLINE float weight_of_place(int i) { return WEIGHTS == INT4 ? 1 << i % 4 * 4 : 1; }

/* Code i of each word, times the weight of its place. */
INLINE vector code_of(words word, const int i) {
    if (WEIGHTS == INT4) return converted(word >> i / 4 * 16 & 15 << i % 4 * 4);
    if (WEIGHTS == INT8) return converted((words)((signed_words)(word << (24 - 8 * i)) >> 24));
    if (WEIGHTS == FP8_BLOCK) return from_e4m3(word >> 8 * i);
#if NATIVE_BYTES == 64
    const vector values = {0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6};
    return _mm512_permutexvar_ps((__m512i)(word >> 4 * i), values);
#else
    return (vector)small_float(word >> 4 * i, 3, 1, 1);
#endif
}

INLINE vector zero_of(words scale) { return converted(scale & 15); }

INLINE vector scale_of(words scale) {
    if (WEIGHTS == MXFP4) return (vector)(scale << 23 | ((words)((scale == 0) | (scale == 255)) & 0x400000));
    return (vector)(WEIGHTS == INT4 ? scale & ~15u : scale);
}

#if EXTENDED && NATIVE_BYTES == 64
/* Each half of a word, of which five bits count, picks one of the table's 32 halves. */
INLINE words look_up_halves(words table, words places) {
    words found;
    __asm__("vpermw %2, %1, %0" : "=v"(found) : "v"(places), "v"(table));
    return found;
}
#endif
