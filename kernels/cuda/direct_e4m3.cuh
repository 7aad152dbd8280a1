// A step of direct.cu with block scales, in which four threads share a group of 128 along K. They round the tokens to
// e4m3 themselves, which saves a launch. Both factors are then multiplied as f16, which holds them exactly.

INLINE u32 e4m3_as_f16(u32 codes) {
  asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(codes) : "h"(u16(codes)));
  return codes;
}

// Two pieces of each of a thread's rows, and what they are multiplied by.
struct Step {
  static constexpr int PAIRS = 16;
  uint4 codes[2 * ROW_BLOCKS][2], tokens[COLUMN_BLOCKS][4];
  float scales[2 * ROW_BLOCKS];

  // Tokens that come in e4m3 take two of their four loads, and their scale the third.
  INLINE void load(const Operands& from, const Lines& lines, u32 piece) {
    UNROLL for (int i = 0; i < 2 * ROW_BLOCKS; ++i) {
      const uint4* first = from.a + (lines.rows[i] * from.a_pitch + piece);
      codes[i][0] = read_once(first), codes[i][1] = read_once(first + 4);
      scales[i] = __uint_as_float(from.scales[lines.rows[i] / 128 * from.scales_ld + piece / 8]);
    }
    UNROLL for (int i = 0; i < COLUMN_BLOCKS; ++i) {
      const uint4* first = from.b + (lines.columns[i] * from.b_pitch + (from.x_scales ? piece : 2 * piece));
      if (from.x_scales) {
        tokens[i][0] = first[0], tokens[i][1] = first[4];
        const i64 scale = lines.columns[i] * from.token_step + piece / 8 * from.group_step;
        tokens[i][2].x = __float_as_uint(from.x_scales[scale]);
      } else {
        UNROLL for (int j = 0; j < 4; ++j) tokens[i][j] = first[j / 2 * 8 + j % 2];
      }
    }
  }

  INLINE static u32 pair_of(const uint4* pieces, int pair) {
    return e4m3_as_f16(word_of(pieces[pair / 8], pair / 2 % 4) >> pair % 2 * 16);
  }

  // Fills `values`, and gives their scale.
  INLINE float rounded(const Operands& from, int column, u32 (&values)[PAIRS]) const {
    if (from.x_scales) {
      UNROLL for (int pair = 0; pair < PAIRS; ++pair) values[pair] = pair_of(tokens[column], pair);
      return __uint_as_float(tokens[column][2].x);
    }
    float wide[2 * PAIRS], largest = 0.f;
    UNROLL for (int i = 0; i < 2 * PAIRS; ++i) {
      wide[i] = widen(word_of(tokens[column][i / 8], i / 2 % 4) >> i % 2 * 16, DEST);
      largest = fmaxf(largest, fabsf(wide[i]));
    }
    UNROLL for (int by = 1; by < 4; by *= 2) largest = fmaxf(largest, __shfl_xor_sync(ALL_LANES, largest, by));
    const float scale = e4m3_scale(largest), factor = 1.f / scale;
    UNROLL for (int pair = 0; pair < PAIRS; ++pair) values[pair] = e4m3_as_f16(as_e4m3(wide + 2 * pair, factor));
    return scale;
  }

  INLINE void multiply(const Operands& from, float (&sums)[ROW_BLOCKS][SUMS]) const {
    u32 values[COLUMN_BLOCKS][PAIRS];
    float of_tokens[COLUMN_BLOCKS][2];
    UNROLL for (int i = 0; i < COLUMN_BLOCKS; ++i) {
      const float scale = rounded(from, i, values[i]);
      UNROLL for (int j = 0; j < 2; ++j) of_tokens[i][j] = __shfl_sync(ALL_LANES, scale, 4 * column_of(j));
    }
    UNROLL for (int b = 0; b < ROW_BLOCKS; ++b) {
      const uint4 *upper = codes[2 * b], *lower = codes[2 * b + 1];
      float part[SUMS] = {};
      UNROLL for (int pair = 0; pair < PAIRS; pair += 2)
        UNROLL for (int i = 0; i < COLUMN_BLOCKS; ++i)
          mma(part + 4 * i, pair_of(upper, pair), pair_of(lower, pair), pair_of(upper, pair + 1),
              pair_of(lower, pair + 1), values[i][pair], values[i][pair + 1]);
      UNROLL for (int i = 0; i < SUMS; ++i)
        sums[b][i] = fmaf(scales[2 * b + i / 2 % 2] * of_tokens[i / 4][i % 2], part[i], sums[b][i]);
    }
  }
};
