// The arguments, and the order in which a workgroup visits its work.
//
// The matrix unit multiplies 64 "rows" by up to 256 "columns". Columns run along M, where D is contiguous, and rows
// along N. SWAP exchanges the two, so that a tile fits any N to within 8.

constexpr int CLUSTER = SHARE_ROWS || SHARE_COLUMNS ? 2 : 1;
constexpr int TILE_WARPS = PING_PONG ? 4 : WARPS;  // the warps that share a tile
constexpr int BLOCKS = ROWS / (16 * TILE_WARPS);   // blocks of 64 rows for each group of four warps
constexpr int SUMS = COLUMNS / 2;                  // accumulators of one thread in one block
constexpr int TEAM = SWAP && STAGED ? 4 : 1;       // the warps that finish their rows together

typedef float Sums[BLOCKS][SUMS];

// Work comes in units. The first `whole` units are tiles. The other tiles form pools of `pool_tiles`; the K steps of a
// pool are laid end to end, and cut into `slices` units of `span` steps. With a cluster, a tile is a pair.
struct Work {
  u32 units, whole, pool_tiles, slices, span;
};

struct Arguments {
  u16* d;
  const u16* c;
  const void* bias;
  const float *row_scale, *column_scale;
  float4* partials;
  u32* counters;
  i64 ldd, ldc, stride_d, stride_c;
  u64 store_policy;
  int rows, columns;
  int row_batch, column_batch;  // 0 where the whole batch shares one matrix, else 1
  u32 tiles_m, tiles_n, group, steps;
  Work work;  // with GROUPS the kernel divides the work itself, and `slices` is the most that it may cut a tile into
  u32 prefetch_steps, d_aligned, bias_format, bias_on_rows, curve;
  float alpha, beta, shape[5];
  u16 tail_rows, tail_columns;  // the lines in a box of each tail map; 0 where there is none
#if GROUPS || SCALE_WORDS
  const int *offsets, *lines;  // the column after each group's last; the line of B that each column stands for
  const uint4* gathered;       // B, where its lines are gathered
  const u32 *scales, *x_scales;
  i64 scales_stride, token_step, group_step;  // words between two groups' scales, and within those of x
  u32 scales_ld, groups;
  u32 pitch, length;  // of a gathered line, in pieces of 16 bytes
  u32 ordered;        // the offsets were written before the earlier kernel began
#endif
};

struct Place {
  int row, column, batch, end;  // `end` is the column after the last that the tile may write
};

INLINE u32 cluster_rank() { return blockIdx.x % CLUSTER; }

// A tile's row and column, counted in tiles. Tiles go in bands of `group` along N, each walked along M, and every
// second one backwards: the tiles that run at one time then share their operands in the L2 cache.
INLINE uint2 in_bands(const Arguments& p, u32 tile, u32 tiles_n) {
  const u32 band = tile / (p.group * p.tiles_m), in_band = tile % (p.group * p.tiles_m);
  const u32 width = min(p.group, tiles_n - band * p.group);
  const u32 n = band * p.group + in_band % width, m = band % 2 ? p.tiles_m - 1 - in_band / width : in_band / width;
  u32 row = SWAP ? m : n, column = SWAP ? n : m;
  if (SHARE_COLUMNS) row = 2 * row + cluster_rank();
  if (SHARE_ROWS) column = 2 * column + cluster_rank();
  return {row, column};
}

// With GATED, the weight's row that lies at this place of the tiles, which hold 8 of each half in turn.
INLINE int unpaired(const Arguments& p, int index) {
  return GATED ? index / 16 * 8 + index % 8 + index / 8 % 2 * ((SWAP ? p.rows : p.columns) / 2) : index;
}

// Visits pieces: `count` K steps of one tile, from step `first`.
struct Walk {
  u32 unit = blockIdx.x / CLUSTER - gridDim.x / CLUSTER, left = 0;
  u32 tile, first, count;

  INLINE bool last(const Work& w) const { return !left && unit + gridDim.x / CLUSTER >= w.units; }

  INLINE bool next(const Arguments& p, const Work& w) {
    if (left) {
      ++tile, first = 0;
    } else {
      unit += gridDim.x / CLUSTER;
      if (unit >= w.units) return false;
      tile = unit, first = 0, left = p.steps;
      if (unit >= w.whole) {
        const u32 pool = (unit - w.whole) / w.slices, start = (unit - w.whole) % w.slices * w.span;
        tile = w.whole + pool * w.pool_tiles + start / p.steps;
        first = start % p.steps;
        left = min(w.span, w.pool_tiles * p.steps - start);
      }
    }
    count = min(left, p.steps - first);
    left -= count;
    return true;
  }
};

INLINE void team_sync(u32 warp) {
  __syncwarp();
  if (TEAM > 1) group_sync(warp / 4);
}

INLINE bool team_any(u32 warp, bool vote) {
  __syncwarp();
  return TEAM > 1 ? group_any(warp / 4, vote) : __any_sync(ALL_LANES, vote);
}

// Adds up the pieces of a tile, team by team. The team that arrives last gets true and the total. No team waits for
// another, and the order of the additions does not depend on who is last, so every run gives the same bits.
INLINE bool gather_pieces(const Arguments& p, const Work& w, const Walk& walk, u32 warp, Sums& sums) {
  constexpr int QUADS = BLOCKS * SUMS / 4, SLOT = CLUSTER * TILE_WARPS * QUADS * 32;
  constexpr int AT_ONCE = QUADS > 8 ? 1 : QUADS > 2 ? 16 / QUADS : 8;
  const u32 pool = (walk.unit - w.whole) / w.slices, in_pool = walk.tile - w.whole - pool * w.pool_tiles;
  const u32 lowest = in_pool * p.steps / w.span, pieces = ((in_pool + 1) * p.steps - 1) / w.span - lowest + 1;
  const u32 own = (walk.unit - w.whole) % w.slices - lowest, member = cluster_rank() * TILE_WARPS + warp % TILE_WARPS;
  const u64 slot = pool * (w.slices + w.pool_tiles - 1) + lowest + in_pool;
  float4* partials = p.partials + slot * SLOT + member * QUADS * 32 + lane();
  u32* counter = p.counters + (walk.tile - w.whole) * CLUSTER * TILE_WARPS + member / TEAM;
  const bool leads = lane() == 0 && warp % TEAM == 0;
  float* flat = sums[0];

  const bool pair = pieces == 2;  // a + b equals b + a, so this piece can stay in its registers
  if (!(pair && w.pool_tiles > 1 && !team_any(warp, !arrivals(counter)))) {
    UNROLL for (int i = 0; i < QUADS; ++i)
      __stcg(partials + u64(own) * SLOT + 32 * i, {flat[4 * i], flat[4 * i + 1], flat[4 * i + 2], flat[4 * i + 3]});
    team_sync(warp);
    if (!team_any(warp, leads && count_arrival(counter) == pieces - 1)) return false;
  }
  __syncwarp();
  if (leads) *counter = 0;
  UNROLL for (int i = 0; i < 4 * QUADS; ++i) flat[i] = pair ? flat[i] : 0.f;
  const u32 end = pair ? 2 - own : pieces;
  _Pragma("unroll 1") for (u32 piece = pair ? 1 - own : 0; piece < end; piece += AT_ONCE)
    UNROLL for (int j = 0; j < AT_ONCE; ++j)
      UNROLL for (int i = 0; i < QUADS; ++i) {
        const float4 part = j == 0 || piece + j < end ? __ldcg(partials + u64(piece + j) * SLOT + 32 * i) : float4{};
        flat[4 * i] += part.x, flat[4 * i + 1] += part.y, flat[4 * i + 2] += part.z, flat[4 * i + 3] += part.w;
      }
  return true;
}
