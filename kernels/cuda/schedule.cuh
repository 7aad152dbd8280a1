// The order in which a workgroup visits its work.

constexpr int CLUSTER = SHARE_ROWS || SHARE_COLUMNS ? 2 : 1;
constexpr int TILE_WARPS = PING_PONG ? 4 : WARPS;  // the warps that share a tile
constexpr int TEAM = SWAP && STAGED ? 4 : 1;       // the warps that finish their rows together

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
