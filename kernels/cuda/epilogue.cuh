// From sums to results. A warp holds 16 rows of each block, and finishes them without waiting for any other warp.
// A `Place` here is the corner of the warp's rows in its first block.
//
// With GATED, the tile holds 8 of the gate's outputs along M, then the same 8 of the up projection, and so on. Both
// factors of a result then lie in one thread, and the results take the place of the first half of its sums.

constexpr int RESULTS = GATED ? SUMS / 2 : SUMS;
constexpr int WARP_M = GATED ? 8 : 16;  // with SWAP: a warp's results along M in each block

#define EACH_SUM UNROLL for (int b = 0; b < BLOCKS; ++b) UNROLL for (int i = 0; i < SUMS; ++i)
#define EACH_RESULT UNROLL for (int b = 0; b < BLOCKS; ++b) UNROLL for (int i = 0; i < RESULTS; ++i)

INLINE int row_of(int block, int sum) { return 64 * block + 8 * (sum / 2 % 2) + lane() / 4; }
INLINE int column_of(int sum) { return 8 * (sum / 4) + sum % 2 + 2 * (lane() % 4); }

// A place in D, or its extent.
struct Spot {
  int m, n;
};

INLINE Spot spot_of(int row, int column) { return {(SWAP ? row : column) >> GATED, SWAP ? column : row}; }

// Results come in squares of 8 x 8, of which each thread holds a pair. This is where one lies, from the warp's corner.
INLINE Spot square_at(int block, int pair) {
  if (!SWAP) return {8 * (pair / 2), 64 * block + 8 * (pair % 2)};
  return GATED ? Spot{32 * block, 8 * pair} : Spot{64 * block + 8 * (pair % 2), 8 * (pair / 2)};
}

// The part of a bias or a scale that a warp needs. It is fetched before the main loop, and first used after it.
struct Vector {
  static constexpr int SHARES = (COLUMNS + 31) / 32, LENGTH = SHARES > 2 * BLOCKS ? SHARES : 2 * BLOCKS;
  u32 bits[LENGTH];

  INLINE void fetch(const Arguments& p, Place at, const void* source, int format, bool on_rows) {
    if (!source) return;
    UNROLL for (int j = 0; j < LENGTH; ++j) {
      int index = on_rows ? min(at.row + row_of(j / 2, 2 * j), p.rows - 1)
                          : min(at.column + 32 * j + int(lane()), p.columns - 1);
      if (GATED && on_rows == SWAP) index = unpaired(p, index);
      if (format == F32)
        bits[j] = __ldcg(static_cast<const u32*>(source) + index);
      else
        bits[j] = __ldcg(static_cast<const u16*>(source) + index);
    }
  }

  template <class Combine>
  INLINE void apply(Sums& sums, int format, bool on_rows, Combine combine) const {
    if (on_rows) {
      EACH_SUM sums[b][i] = combine(sums[b][i], widen(bits[2 * b + i / 2 % 2], format));
      return;
    }
    UNROLL for (int i = 0; i < SUMS; ++i) {
      if (i / 2 % 2) continue;
      const float value = __shfl_sync(ALL_LANES, widen(bits[i / 16], format), column_of(i) % 32);
      UNROLL for (int b = 0; b < BLOCKS; ++b)
        sums[b][i] = combine(sums[b][i], value), sums[b][i + 2] = combine(sums[b][i + 2], value);
    }
  }
};

// Every activation is one of these curves, whose `shape` the launcher sets.
enum Curve { STRAIGHT, BENT, SMOOTH, CLAMPED, ERF };

INLINE float bent(float x, const float* shape) {
  return x > shape[0] ? fminf(x, shape[1]) : shape[2] * finite_below(x);
}

INLINE float smooth(float x, const float* shape) {
  const float swing = fast_tanh(x * fmaf(shape[1], x * x, shape[0]));
  return fmaf(fmaf(shape[2], x, shape[3]), swing, fmaf(shape[2], x, shape[4]));
}

INLINE float clamped(float x, const float* shape) {
  x = x < shape[0] ? shape[0] : x;
  return x > shape[1] ? shape[1] : x;
}

// erf as the tanh of an odd polynomial, which keeps gelu within 3e-5: far less than a 16-bit result's rounding.
INLINE float gelu_erf(float x) {
  const float square = fminf(x * x, 49.f);
  return fmaf(0.5f * x, fast_tanh(x * fmaf(fmaf(-3.5152e-4f, square, 3.70056e-2f), square, 0.797508f)), 0.5f * x);
}

enum Scales { NO_SCALES, SCALAR_SCALES, VECTOR_SCALES, WEIGHT_SCALES };  // the last: one for each row of each A

struct Epilogue {
  Vector bias, row_scale, column_scale;
  float row_scalar = 1.f, column_scalar = 1.f;

  INLINE static bool bias_on_rows(const Arguments& p) { return BIAS == 3 ? p.bias_on_rows : (BIAS == 1) == SWAP; }

  INLINE void fetch(const Arguments& p, Place at) {
    if (BIAS) bias.fetch(p, at, p.bias, p.bias_format, bias_on_rows(p));
    if (SCALES == SCALAR_SCALES && p.row_scale) row_scalar = __ldcg(p.row_scale);
    if (SCALES == SCALAR_SCALES && p.column_scale) column_scalar = __ldcg(p.column_scale);
    if (SCALES == WEIGHT_SCALES) row_scale.fetch(p, at, p.row_scale + i64(at.batch) * p.rows, F32, true);
    if (SCALES == VECTOR_SCALES) {
      row_scale.fetch(p, at, p.row_scale, F32, true);
      column_scale.fetch(p, at, p.column_scale, F32, false);
    }
  }

  INLINE void apply(const Arguments& p, Place at, Sums& sums) const {
    const auto times = [](float x, float y) { return x * y; };
    const float alpha = p.alpha * row_scalar * column_scalar;
    if (alpha != 1.f) EACH_SUM sums[b][i] *= alpha;
    if (SCALES >= VECTOR_SCALES && p.row_scale) row_scale.apply(sums, F32, true, times);
    if (SCALES == VECTOR_SCALES && p.column_scale) column_scale.apply(sums, F32, false, times);
    if (!RESIDUAL && p.beta != 0.f) add_c(p, at, sums);
    if (BIAS && p.bias) bias.apply(sums, p.bias_format, bias_on_rows(p), [](float x, float y) { return x + y; });
    if (ACTIVATION) activate(p, sums);
    if (GATED) EACH_RESULT sums[b][i] = sums[b][gate_of(i)] * sums[b][gate_of(i) + RUN];
    if (RESIDUAL && p.beta != 0.f) add_c(p, at, sums);
  }

  static constexpr int RUN = SWAP ? 2 : 4;  // of a thread's sums, so many are the gate's, and then as many are not
  INLINE static int gate_of(int result) { return GATED ? result / RUN * 2 * RUN + result % RUN : result; }

  template <class Function>
  INLINE static void through(Sums& sums, Function curve) {
    EACH_RESULT sums[b][gate_of(i)] = curve(sums[b][gate_of(i)]);
  }

  INLINE static void activate(const Arguments& p, Sums& sums) {
    if (p.curve == BENT) through(sums, [&](float x) { return bent(x, p.shape); });
    if (p.curve == SMOOTH) through(sums, [&](float x) { return smooth(x, p.shape); });
    if (ACTIVATION > 1 && p.curve == CLAMPED) through(sums, [&](float x) { return clamped(x, p.shape); });
    if (ACTIVATION > 1 && p.curve == ERF) through(sums, [&](float x) { return gelu_erf(x); });
  }

  // Reads C in pairs along M, many at a time since nothing hides the wait. With SWAP each square is then transposed.
  INLINE static void add_c(const Arguments& p, Place at, Sums& sums) {
    constexpr int PAIRS = RESULTS / 2, ALL = BLOCKS * PAIRS, AT_ONCE = BLOCKS * SUMS * WARPS > 1024 ? 8 : 16;
    const Spot corner = spot_of(at.row, at.column), end = spot_of(p.rows, at.end);
    const Spot own = {corner.m + 2 * int(lane() % 4), corner.n + int(lane() / 4)};
    const u16* first = p.c + at.batch * p.stride_c + own.n * p.ldc + own.m;
    const bool whole = (u64(p.c) / 2 | p.ldc | p.stride_c | end.m) % 2 == 0;
    UNROLL for (int start = 0; start < ALL; start += AT_ONCE) {
      u32 pairs[AT_ONCE];
      const auto read = [&](bool as_word) {
        UNROLL for (int j = 0; j < AT_ONCE && start + j < ALL; ++j) {
          const Spot square = square_at((start + j) / PAIRS, (start + j) % PAIRS);
          const u16* c = first + square.n * p.ldc + square.m;
          const int room = square.n < end.n - own.n ? end.m - own.m - square.m : 0;
          pairs[j] = room < 1 ? 0 : as_word ? *reinterpret_cast<const u32*>(c) : c[0] | u32(room > 1 ? c[1] : 0) << 16;
        }
      };
      whole ? read(true) : read(false);
      UNROLL for (int j = 0; j < AT_ONCE && start + j < ALL; ++j) {
        const u32 pair = SWAP ? transposed(pairs[j]) : pairs[j];
        float* sum = &sums[(start + j) / PAIRS][(start + j) % PAIRS * 2];
        sum[0] = fmaf(p.beta, widen(pair, DEST), sum[0]), sum[1] = fmaf(p.beta, widen(pair >> 16, DEST), sum[1]);
      }
    }
  }
};

// A swapped tile of few columns goes straight from registers to memory.
INLINE void store_directly(const Arguments& p, Place at, const Sums& sums) {
  const Spot corner = spot_of(at.row, at.column), end = spot_of(p.rows, at.end);
  EACH_RESULT {
    const Spot square = square_at(b, i / 2);
    const int m = corner.m + square.m + lane() / 4, n = corner.n + square.n + 2 * (lane() % 4) + i % 2;
    if (m < end.m && n < end.n) p.d[at.batch * p.stride_d + n * p.ldd + m] = narrow(sums[b][i], 0.f);
  }
}
