// A step of direct.cu against 16-bit tokens. A sum does not depend on the order along K, so the matrix unit gets a
// piece's weights in the order that is cheapest to unpack, and the tokens' values in the same one.

#include "weights.cuh"

constexpr int PIECE = NIBBLES ? 32 : CODES ? 16 : 8;  // its weights

// One piece of each of a thread's rows, and what it is multiplied by.
struct Step {
  uint4 codes[2 * ROW_BLOCKS], tokens[COLUMN_BLOCKS][PIECE / 8];
  u32 scales[2 * ROW_BLOCKS];

  INLINE void load(const Operands& from, const Lines& lines, u32 piece) {
    UNROLL for (int i = 0; i < 2 * ROW_BLOCKS; ++i)
      codes[i] = read_once(from.a + (lines.rows[i] * from.a_pitch + piece));
    UNROLL for (int i = 0; i < 2 * ROW_BLOCKS && NIBBLES; ++i)
      scales[i] = from.scales[lines.rows[i] * from.scales_ld + piece / (WORD_K / PIECE)];
    UNROLL for (int i = 0; i < COLUMN_BLOCKS; ++i)
      UNROLL for (int j = 0; j < PIECE / 8; ++j)
        tokens[i][j] = (from.b + (lines.columns[i] * from.b_pitch + piece * (PIECE / 8)))[j];
  }

  // A pair of nibbles is two that lie four apart, one in each half of a word.
  INLINE u32 weights(int row, int pair) const {
    if (!CODES) return word_of(codes[row], pair);
    const u32 word = word_of(codes[row], pair / (PIECE / 8));
    const u32 two = NIBBLES ? word >> pair % 4 * 4 : bytes_of(word, 0, pair % 2 ? 0xB3A2 : 0x9180);
    return Scale(scales[row], lane() % 4).weights(two);
  }

  INLINE u32 values(int column, int pair) const {
    const uint4 words = tokens[column][pair / 4];
    if (!NIBBLES) return word_of(words, pair % 4);
    return bytes_of(word_of(words, pair % 4 / 2), word_of(words, pair % 4 / 2 + 2), pair % 2 ? 0x7632 : 0x5410);
  }

  INLINE void multiply(const Operands&, float (&sums)[ROW_BLOCKS][SUMS]) const {
    UNROLL for (int pair = 0; pair < PIECE / 2; pair += 2)
      UNROLL for (int b = 0; b < ROW_BLOCKS; ++b)
        UNROLL for (int i = 0; i < COLUMN_BLOCKS; ++i)
          mma(sums[b] + 4 * i, weights(2 * b, pair), weights(2 * b + 1, pair), weights(2 * b, pair + 1),
              weights(2 * b + 1, pair + 1), values(i, pair), values(i, pair + 1));
  }
};
