// From a quantised weight's codes to values of DEST's type, a pair at a time.

enum Codes { E4M3 = 1, INT8, INT4, E2M1 };

constexpr bool NIBBLES = CODES == INT4 || CODES == E2M1;
constexpr int WORD_K = CODES == INT4 ? GROUP : 128;  // the weights of a row that one word of scales serves

// Pairs of DEST's type. The number MAGIC has its lowest bit where the ones are.
constexpr u32 BOTH = 0x10001, MAGIC = (DEST == BF16 ? 0x4300 : 0x6400) * BOTH;
constexpr int FRACTION = DEST == BF16 ? 7 : 10, EXPONENT_BIAS = DEST == BF16 ? 127 : 15;

#if DEST == 1
#define PAIRS ".bf16x2 "
#else
#define PAIRS ".f16x2 "
#endif

INLINE u32 minus(u32 a, u32 b) {
  asm("sub.rn" PAIRS "%0, %0, %1;" : "+r"(a) : "r"(b));
  return a;
}

INLINE u32 times(u32 a, u32 b) {
  asm("mul.rn" PAIRS "%0, %0, %1;" : "+r"(a) : "r"(b));
  return a;
}

INLINE u32 times_plus(u32 a, u32 b, u32 c) {
  asm("fma.rn" PAIRS "%0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c));
  return a;
}

INLINE u32 masked_into(u32 bits, u32 mask, u32 others) {
  asm("lop3.b32 %0, %0, %1, %2, 0xEA;" : "+r"(bits) : "r"(mask), "r"(others));
  return bits;
}

// A selector's highest bit asks for eight copies of the byte's sign.
INLINE u32 bytes_of(u32 first, u32 second, u32 selectors) {
  asm("prmt.b32 %0, %0, %1, %2;" : "+r"(first) : "r"(second), "r"(selectors));
  return first;
}

// A small float's bits, put into the lowest of DEST's exponent, mean less by the difference of the biases.
INLINE u32 rebiased(u32 pair, int bias) { return times(pair, (2 * EXPONENT_BIAS - bias << FRACTION) * BOTH); }

// What turns the codes of one group of a row into weights.
struct Scale {
  u32 factor, other;  // the other is the zero point, or what the factor lacks of an f32 scale

  INLINE Scale(u32 word, int byte) {
    if (CODES == INT8) return;  // its scale is applied to the sums
    const u32 bits = CODES == INT4 ? word & ~15 : CODES == E2M1 ? (word >> 8 * byte & 255) << 23 : word;
    const float scale = __uint_as_float(bits);
    factor = narrow(scale, scale);
    const float rest = scale - widen(factor, DEST);
    other = CODES == INT4 ? (word & 15) * BOTH + MAGIC : narrow(rest, rest);
  }

  // `codes` has one in the low bits of each half. A byte has its sign above it, and a nibble anything.
  INLINE u32 weights(u32 codes) const {
    if (CODES == INT4) return times(minus(masked_into(codes, 15 * BOTH, MAGIC), other), factor);
    if (CODES == INT8) return minus(masked_into(codes, 127 * BOTH, MAGIC), masked_into(codes, 128 * BOTH, MAGIC));
    if (CODES == E4M3) {
      const u32 values = rebiased(codes << FRACTION - 3 & (0x8000 | 127 << FRACTION - 3) * BOTH, 7);
      return times_plus(values, factor, times(values, other));
    }
    constexpr u32 SIZE = (7 << FRACTION - 1) * BOTH, SIGN = 0x8000 * BOTH;
    const u32 bits = DEST == BF16 ? (codes & 15 * BOTH) * (1 << 12 | 1 << 6) & (SIGN | SIZE)
                                  : masked_into(codes << FRACTION - 1, SIZE, codes << 12 & SIGN);
    return times(rebiased(bits, 1), factor);
  }
};
