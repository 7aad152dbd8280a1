/* Elements in memory, and vectors of them in registers. A narrow float widens to `real`, and an integer to `whole`,
 * whose bits a `vector` then holds. The preprocessor compares these numbers, so they are no enum. */
#define F32 1
#define F64 2
#define BF16 3
#define F16 4
#define I8 5
#define I32 6
#define SIZE(type) ((type) == I8 ? 1 : (type) == BF16 || (type) == F16 ? 2 : (type) == F64 ? 8 : 4)

typedef uint32_t words __attribute__((vector_size(VECTOR_BYTES)));
typedef int32_t signed_words __attribute__((vector_size(VECTOR_BYTES)));
typedef uint16_t halves __attribute__((vector_size(VECTOR_BYTES / 2)));
#define WORDS (VECTOR_BYTES / 4)

INLINE words pick(signed_words condition, words yes, words no) { return ((words)condition & yes) | (~(words)condition & no); }

#if NATIVE_BYTES == 64
INLINE words from_16_bits(const void *from) { return (words)_mm512_cvtepu16_epi32(_mm256_loadu_si256(from)); }
INLINE words from_i8(const void *from) { return (words)_mm512_cvtepi8_epi32(_mm_loadu_si128(from)); }
INLINE words from_f16(const void *from) { return (words)_mm512_cvtph_ps(_mm256_loadu_si256(from)); }
INLINE halves to_16_bits(words value) { return (halves)_mm512_cvtepi32_epi16((__m512i)value); }
INLINE halves to_f16(words value) { return (halves)_mm512_cvtps_ph((__m512)value, 0); }

#elif NATIVE_BYTES == 32
INLINE words from_16_bits(const void *from) { return (words)_mm256_cvtepu16_epi32(_mm_loadu_si128(from)); }
INLINE words from_i8(const void *from) { return (words)_mm256_cvtepi8_epi32(_mm_loadl_epi64(from)); }
INLINE words from_f16(const void *from) { return (words)_mm256_cvtph_ps(_mm_loadu_si128(from)); }
INLINE halves to_f16(words value) { return (halves)_mm256_cvtps_ph((__m256)value, 0); }

INLINE halves to_16_bits(words value) {
    return (halves)_mm_packus_epi32(_mm256_castsi256_si128((__m256i)value), _mm256_extracti128_si256((__m256i)value, 1));
}

#else
typedef float floats __attribute__((vector_size(VECTOR_BYTES)));

INLINE words from_16_bits(const void *from) {
    halves narrow;
    words wide = {0};
    memcpy(&narrow, from, sizeof narrow);
    UNROLLED (int i = 0; i < WORDS; i++) wide[i] = narrow[i];
    return wide;
}

INLINE words from_i8(const void *from) {
    words wide = {0};
    UNROLLED (int i = 0; i < WORDS; i++) wide[i] = ((const int8_t *)from)[i];
    return wide;
}

INLINE halves to_16_bits(words value) {
    halves narrow = {0};
    UNROLLED (int i = 0; i < WORDS; i++) narrow[i] = value[i];
    return narrow;
}

INLINE words from_f16(const void *from) {
    const words half = from_16_bits(from), size = half & 0x7fff;
    const words tiny = (words)((floats)(size | 0x3f000000) - 0.5f), usual = (size << 13) + (112 << 23);
    return (half ^ size) << 16 | pick(size < 0x400, tiny, pick(size < 0x7c00, usual, usual | 0x7f800000));
}

INLINE halves to_f16(words value) {
    const words size = value & 0x7fffffff, beyond = 0x7c00 | ((words)(size > 0x7f800000) & 0x200);
    const words tiny = (words)((floats)size + 0.5f) & 0xffff, usual = (size - (112 << 23) + 0xfff + (size >> 13 & 1)) >> 13;
    return to_16_bits((value ^ size) >> 16 | pick(size < 113 << 23, tiny, pick(size < 143 << 23, usual, beyond)));
}
#endif

INLINE halves to_bf16(words value) {
#if EXTENDED && IN == BF16 && NATIVE_BYTES == 64
    halves narrow;
    __asm__("vcvtneps2bf16 %1, %0" : "=x"(narrow) : "v"(value));
    return narrow;
#else
    const signed_words not_a_number = (signed_words)((vector)value != (vector)value);
    return to_16_bits(pick(not_a_number, value | 0x400000, value + 0x7fff + (value >> 16 & 1)) >> 16);
#endif
}

/* The first `count` elements; the other lanes are 0. */
INLINE vector load_as(int type, const void *from, long count) {
    vector padded;
    if (count < LANES) padded = splat(0), from = memcpy(&padded, from, MAX(count, 0) * SIZE(type));
    if (SIZE(type) == REAL_BYTES) return load(from);
    return (vector)(type == BF16 ? from_16_bits(from) << 16 : type == F16 ? from_f16(from) : from_i8(from));
}

/* Rounds to nearest. An 8-bit integer saturates. */
INLINE void store_as(int type, void *to, vector value, long count) {
    if (SIZE(type) == REAL_BYTES) return count == LANES ? store(to, value) : store_some(to, value, count);
    if (type == I8) {
        for (long i = 0; i < count; i++) ((int8_t *)to)[i] = MAX(-128, MIN(127, ((wholes)value)[i]));
        return;
    }
    const halves narrow = type == BF16 ? to_bf16((words)value) : to_f16((words)value);
    if (count == LANES) memcpy(to, &narrow, sizeof narrow);
    else memcpy(to, &narrow, count * 2);
}
