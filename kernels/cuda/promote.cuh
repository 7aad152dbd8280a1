// 8-bit floats. The matrix unit keeps about 14 bits of their sums, so its results are added up in f32.
//
// With block scales that happens for each slab, whose words are a scale for each token, and then one for each RUN of
// the tile's outputs: the longest that never crosses a block of 128. With GATED, the two halves' words take turns.

constexpr int TOKENS = SWAP ? COLUMNS : ROWS, OUTPUTS = (SWAP ? ROWS : COLUMNS) >> GATED;
constexpr int RUN = (OUTPUTS | 128) & -(OUTPUTS | 128), SLAB_WORDS = SCALE_WORDS / SLABS;
constexpr int PROMOTED = SCALE_WORDS ? 1 : SLABS;  // slabs that are summed at a time

#if SCALE_WORDS
// Where this word of a stage's scales comes from. Those past the last token, row or group repeat it.
INLINE const u32* scale_source(const Arguments& p, Place at, u32 step, u32 word) {
  const Spot corner = spot_of(at.row, at.column), end = spot_of(p.rows, p.columns);
  const int own = word % SLAB_WORDS, run = own - TOKENS;
  const u32 row = min(corner.m + (run >> GATED) * RUN, end.m - 1) + (run & GATED) * end.m;
  const u32* first = own < TOKENS ? p.x_scales + min(corner.n + own, end.n - 1) * p.token_step
                                  : p.scales + u64(row / 128) * p.scales_ld;
  return first + min(step * SLABS + word / SLAB_WORDS, p.scales_ld - 1) * (own < TOKENS ? p.group_step : 1);
}
#endif

// The factor of one of a thread's sums, in the block whose warp's rows begin at `row` of the tile.
INLINE float factor_of(u32 words, u32 row, int sum) {
  if (!SCALE_WORDS) return 1.f;
  const u32 along_m = SWAP ? row + sum / 2 % 2 * 8 * GATED : sum / 4 * 8;
  const u32 run = GATED ? along_m / 16 * 8 / RUN * 2 + (SWAP ? sum / 2 : sum / 4) % 2 : along_m / RUN;
  const float of_weight = shared_at<float>(words + 4 * (TOKENS + run));
  if (!SWAP) return of_weight * shared_at<float>(words + 4 * (row + row_of(0, sum)));
  const float2 of_tokens = shared_at<float2>(words + 4 * column_of(sum / 4 * 4));
  return of_weight * (sum % 2 ? of_tokens.y : of_tokens.x);
}

// A stage has PARTS results. Where the registers hold two, the next is multiplied while one is added.
template <class Meanwhile>
INLINE void promote_stage(Sums& sums, u32 stage, u32 block, Meanwhile meanwhile) {
  constexpr int PARTS = SLABS / PROMOTED * BLOCKS, AHEAD = PARTS > 1 && SUMS <= 32;
  float parts[1 + AHEAD][SUMS], factors[SUMS];
  const auto start = [&](int part) {
    const int first = part / BLOCKS * PROMOTED * 4;
    mma_begin();
    UNROLL for (int i = 0; i < 4 * PROMOTED; ++i)
      mma<COLUMNS>(parts[part & AHEAD], Rows::describe(stage_at(stage) + 8192 * (block + part % BLOCKS), first + i),
                   Columns::describe(stage_at(stage) + Rows::BYTES, first + i), i > 0);
    mma_commit();
  };
  if (AHEAD) start(0);
  UNROLL for (int part = 0; part < PARTS; ++part) {
    const int b = part % BLOCKS;
    if (part + AHEAD < PARTS) start(part + AHEAD);
    if (!part) meanwhile();
    UNROLL for (int i = 0; i < SUMS; ++i)
      factors[i] = factor_of(scales_at(stage) + part / BLOCKS * SLAB_WORDS * 4,
                             64 * (block + b) + threadIdx.x / 32 % 4 * 16, i);
    AHEAD && part + 1 < PARTS ? mma_wait<1>() : mma_wait<0>();
    pin(parts[part & AHEAD]);
    if (part + 1 == PARTS) release(stage);
    UNROLL for (int i = 0; i < SUMS; ++i) sums[b][i] = fmaf(factors[i], parts[part & AHEAD][i], sums[b][i]);
    pin(sums[b]);
  }
}
