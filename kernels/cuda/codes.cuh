// Quantised weights against 16-bit tokens. Each thread unpacks the codes that the matrix unit takes from its registers:
// of each 16 along K, two neighbours and the two that lie 8 further on, in two rows that lie 8 apart.

#include "weights.cuh"

constexpr int ROW_WORDS = SCALE_WORDS / ROWS;

// This thread's two pairs of codes among the 16 of a row in these words. A byte times 0x1001 has a nibble in each half.
INLINE uint2 pairs_of_nibbles(u32 first, u32 second) {
  const u32 halves = bytes_of(first, second, lane() & 2 ? 0x7632 : 0x5410), spread = 0x1001 << lane() % 2 * 16;
  return {__dp2a_lo(spread, halves, 0u), __dp2a_hi(spread, halves, 0u)};
}

INLINE uint2 pairs_of_bytes(uint4 words) {
  const u32 own = 0x9180 + lane() % 4 * 0x2222;
  return {bytes_of(words.x, words.y, own), bytes_of(words.z, words.w, own)};
}

// SLICES slices of 16 along K, of a warp's rows in one block. A stage's batches go through the blocks, then along K.
struct Batch {
  static constexpr int LOADS = NIBBLES ? SLICES / 2 : SLICES, COUNT = 4 * SLABS / SLICES * BLOCKS;
  uint4 codes[2][LOADS];
  u32 scales[2][SLICES];

  INLINE void load(u32 stage, u32 block, int number) {
    const int first = number / BLOCKS * SLICES;
    UNROLL for (int lower = 0; lower < 2; ++lower) {
      const u32 row = 64 * (block + number % BLOCKS) + threadIdx.x / 32 % 4 * 16 + lane() / 4 + 8 * lower;
      UNROLL for (int i = 0; i < LOADS; ++i) {
        const int byte = (NIBBLES ? first / 2 + i : first + i) * 16;
        const u32 swizzled = byte % ROW_LINE ^ lane() / 4 * ROW_LINE / 128 * 16;
        const u32 line = stage_at(stage) + byte / ROW_LINE * Rows::SLAB_BYTES + row * ROW_LINE;
        codes[lower][i] = shared_at<uint4>(line + swizzled);
      }
      // A batch that lies within the last one's word keeps that.
      UNROLL for (int i = 0; i < SLICES && ROW_WORDS && (first * 16 % WORD_K == 0 || BLOCKS > 1); ++i)
        scales[lower][i] = shared_at<u32>(scales_at(stage) + 4 * (row * ROW_WORDS + (first + i) * 16 / WORD_K));
    }
  }

  INLINE void unpack(u32 (&weights)[SLICES][4], int first) const {
    UNROLL for (int lower = 0; lower < 2; ++lower)
      UNROLL for (int i = 0; i < SLICES; ++i) {
        const uint4 words = codes[lower][NIBBLES ? i / 2 : i];
        const uint2 pairs = !NIBBLES ? pairs_of_bytes(words)
                            : i % 2  ? pairs_of_nibbles(words.z, words.w)
                                     : pairs_of_nibbles(words.x, words.y);
        const Scale scale(scales[lower][i], (first + i) / 2 % 4);
        weights[i][lower] = scale.weights(pairs.x), weights[i][lower + 2] = scale.weights(pairs.y);
      }
    UNROLL for (int i = 0; i < 4 * SLICES; ++i) asm volatile("" : "+r"(weights[i / 4][i % 4]));
  }
};

#if SCALE_WORDS
// Where this word of a stage's scales comes from. Those past the last row or group repeat it, and so are finite.
INLINE const u32* scale_source(const Arguments& p, Place at, u32 step, u32 word) {
  const u32 row = unpaired(p, min(at.row + int(word / ROW_WORDS), p.rows - 1)) / (CODES == E4M3 ? 128u : 1u);
  const u32 along = DEPTH < WORD_K ? step / (WORD_K / DEPTH) : step * ROW_WORDS + word % ROW_WORDS;
  return p.scales + at.batch * p.scales_stride + u64(row) * p.scales_ld + min(along, p.scales_ld - 1);
}
#endif

// One batch is multiplied while the next is unpacked into other registers, and the one after that is loaded.
template <int WIDTH, class Begun>
INLINE void multiply_stage(Sums& sums, u32 stage, u32 block, bool add, Begun begun) {
  Batch next;
  next.load(stage, block, 0);
  UNROLL for (int number = 0; number < Batch::COUNT; ++number) {
    const int first = number / BLOCKS * SLICES;
    const Batch batch = next;
    if (number + 1 < Batch::COUNT) next.load(stage, block, number + 1);
    u32 weights[SLICES][4];
    batch.unpack(weights, first);
    mma_begin();
    UNROLL for (int i = 0; i < SLICES; ++i)
      mma<WIDTH>(sums[number % BLOCKS], weights[i], Columns::describe(stage_at(stage) + Rows::BYTES, first + i),
                 add || first + i);
    mma_commit();
    mma_wait<1>();
    if (!number) begun();
  }
}
