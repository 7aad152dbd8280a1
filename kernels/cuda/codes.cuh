// Quantised weights against 16-bit tokens. Each thread unpacks the codes that the matrix unit takes from its registers:
// of each 16 along K, two neighbours and the two that lie 8 further on, in two rows that lie 8 apart.

enum Codes { E4M3 = 1, INT8, INT4, E2M1 };

constexpr bool NIBBLES = CODES == INT4 || CODES == E2M1;
constexpr int WORD_K = CODES == INT4 ? GROUP : 128;  // the weights of a row that one word of scales serves
constexpr int ROW_WORDS = SCALE_WORDS / ROWS;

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

  INLINE Scale(u32 words, int k) {
    if (CODES == INT8) return;  // its scale is applied to the sums
    const u32 word = shared_at<u32>(words + k / WORD_K * 4);
    const float scale = __uint_as_float(CODES == INT4 ? word & ~15 : CODES == E2M1 ? (word >> k % 128 / 4 / 8 * 8 & 255) << 23 : word);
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

// This thread's two pairs of codes among the 16 of a row in these words.
INLINE uint2 pairs_of_nibbles(u32 first, u32 second) {
#if SPREAD == 1
  const u32 own = lane() % 4 * 0x0101 + 0x0400;
  return {bytes_of(first, first >> 4, own), bytes_of(second, second >> 4, own)};
#else
  const u32 halves = bytes_of(first, second, lane() & 2 ? 0x7632 : 0x5410), spread = 0x1001 << lane() % 2 * 16;
  return {__dp2a_lo(spread, halves, 0u), __dp2a_hi(spread, halves, 0u)};
#endif
}

INLINE uint2 pairs_of_bytes(uint4 words) {
  const u32 own = 0x9180 + lane() % 4 * 0x2222;
  return {bytes_of(words.x, words.y, own), bytes_of(words.z, words.w, own)};
}

// SLICES slices of 16 along K, from slice `first` of a stage, of the warp's rows from `row` of the tile.
INLINE void unpack(u32 (&weights)[SLICES][4], u32 stage, u32 row, int first) {
  UNROLL for (int lower = 0; lower < 2; ++lower) {
    const u32 own = row + lane() / 4 + 8 * lower, swizzle = lane() / 4 * ROW_LINE / 128 * 16;
    UNROLL for (int slice = first; slice < first + SLICES; ++slice) {
      const int byte = NIBBLES ? slice / 2 * 16 : slice * 16;
      const uint4 words = shared_at<uint4>(stage_at(stage) + byte / ROW_LINE * Rows::SLAB_BYTES + own * ROW_LINE +
                                           (byte % ROW_LINE ^ swizzle));
      const uint2 codes = !NIBBLES    ? pairs_of_bytes(words)
                          : slice % 2 ? pairs_of_nibbles(words.z, words.w)
                                      : pairs_of_nibbles(words.x, words.y);
      const Scale scale(scales_at(stage) + own * ROW_WORDS * 4, slice * 16);
      weights[slice - first][lower] = scale.weights(codes.x), weights[slice - first][lower + 2] = scale.weights(codes.y);
    }
  }
}

#if SCALE_WORDS
// Where this word of a stage's scales comes from. Those past the last row or group repeat it, and so are finite.
INLINE const u32* scale_source(const Arguments& p, Place at, u32 step, u32 word) {
  const u32 row = unpaired(p, min(at.row + int(word / ROW_WORDS), p.rows - 1)) / (CODES == E4M3 ? 128u : 1u);
  const u32 along = DEPTH < WORD_K ? step / (WORD_K / DEPTH) : step * ROW_WORDS + word % ROW_WORDS;
  return p.scales + at.batch * p.scales_stride + u64(row) * p.scales_ld + min(along, p.scales_ld - 1);
}
#endif

// While the matrix unit works on one batch of slices, the next is unpacked into other registers.
template <int WIDTH, class Begun>
INLINE void multiply_stage(Sums& sums, u32 stage, u32 block, bool add, Begun begun) {
  UNROLL for (int first = 0; first < 4 * SLABS; first += SLICES)
    UNROLL for (int b = 0; b < BLOCKS; ++b) {
      u32 weights[SLICES][4];
      unpack(weights, stage, 64 * (block + b) + threadIdx.x / 32 % 4 * 16, first);
      UNROLL for (int i = 0; i < 4 * SLICES; ++i) asm volatile("" : "+r"(weights[i / 4][i % 4]));
      mma_begin();
      UNROLL for (int i = 0; i < SLICES; ++i)
        mma<WIDTH>(sums[b], weights[i], Columns::describe(stage_at(stage) + Rows::BYTES, first + i), add || first + i);
      mma_commit();
      mma_wait<1>();
      if (!first && !b) begun();
    }
}
