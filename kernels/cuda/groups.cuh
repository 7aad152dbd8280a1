// Where the tiles lie. With GROUPS, a multiple of 32, the columns come in groups, each with an A of its own.
//
// Only the device knows the groups' sizes, so each workgroup counts their tiles when it starts. A group is cut into
// tiles of equal width, and a tile loads and multiplies only as many times GRAIN columns as it has.

#if GROUPS

struct Groups {
  int starts[GROUPS], ends[GROUPS];
  u32 tiles[GROUPS];  // along N, of this group and all before it
  Work work;
};

INLINE Groups& groups() { return shared_at<Groups>(stage_at(0) + GROUPS_AT); }
INLINE const Work& work_of(const Arguments&) { return groups().work; }

// By one warp. Whatever the offsets hold, no column beyond N is touched.
INLINE void count_tiles(const Arguments& p) {
  constexpr int EACH = GROUPS / 32;
  const int first = lane() * EACH;
  int ends[EACH + 1];
  UNROLL for (int i = 0; i <= EACH; ++i)
    ends[i] = first + i > 0 && first + i <= p.groups ? min(max(__ldcg(p.offsets + first + i - 1), 0), p.columns) : 0;
  const auto tiles_of = [&](int i) { return u32(max(ends[i + 1] - ends[i], 0) + COLUMNS - 1) / COLUMNS; };
  u32 own = 0;
  UNROLL for (int i = 0; i < EACH; ++i) own += tiles_of(i);
  u32 count = own;
  UNROLL for (int by = 1; by < 32; by *= 2) {
    const u32 earlier = __shfl_up_sync(ALL_LANES, count, by);
    count += lane() >= by ? earlier : 0;
  }
  count -= own;
  UNROLL for (int i = 0; i < EACH; ++i) {
    groups().starts[first + i] = ends[i], groups().ends[first + i] = ends[i + 1];
    groups().tiles[first + i] = count += tiles_of(i);
  }
  if (lane() < 31) return;
  const u32 tiles = count * p.tiles_m, workers = gridDim.x / CLUSTER, last_wave = tiles % workers;
  const u32 pieces = min(workers / max(last_wave, 1), p.work.slices), span = (p.steps + pieces - 1) / pieces;
  const u32 slices = (p.steps + span - 1) / span, cut = slices > 1 ? last_wave : 0;
  groups().work = {tiles - cut + cut * slices, tiles - cut, 1, slices, span};
}

// By a whole warp.
INLINE Place locate(const Arguments& p, u32 tile) {
  const u32 along_n = tile / p.tiles_m;
  u32 before = 0;
  UNROLL for (int first = 0; first < GROUPS; first += 32) before += groups().tiles[first + lane()] <= along_n;
  const u32 group = __reduce_add_sync(ALL_LANES, before), earlier = group ? groups().tiles[group - 1] : 0;
  const u32 tiles_n = groups().tiles[group] - earlier;
  const int start = groups().starts[group], end = groups().ends[group];
  const uint2 at = in_bands(p, tile - earlier * p.tiles_m, tiles_n);
  const u32 width = ((end - start - 1) / (tiles_n * GRAIN) + 1) * GRAIN, column = start + at.y * width;
  return {int(at.x * ROWS), int(column), int(group), int(min(column + width, u32(end)))};
}

// A tile's columns, in boxes of GRAIN. The workgroups of a cluster take turns to load one for both.
INLINE u32 boxes_of(Place at) { return u32(at.end - at.column + GRAIN - 1) / GRAIN; }

INLINE void load_boxes(u32 target, u32 barrier, const TensorMap& map, Place at, u32 step) {
  _Pragma("unroll 1") for (u32 box = cluster_rank(); box < boxes_of(at); box += CLUSTER)
    UNROLL for (int slab = 0; slab < SLABS; ++slab)
      box_load<SHARE_COLUMNS>(target + slab * Columns::SLAB_BYTES + box * GRAIN * 128, barrier, map,
                              step * DEPTH + slab * (DEPTH / SLABS), at.column + box * GRAIN, 0);
}

// A tile's columns where each stands for any line of B. Eight of the COPIERS copy a line, swizzled as a box would be.
struct Gather {
  static constexpr int AT_ONCE = 16, ROUNDS = (COLUMNS + AT_ONCE - 1) / AT_ONCE;
  u32 starts[ROUNDS];

  INLINE static int left(Place at, u32 copier) { return at.end - at.column - int(copier / 8); }

  INLINE void find(const Arguments& p, Place at, u32 copier) {
    UNROLL for (int j = 0; j < ROUNDS; ++j)
      starts[j] = j * AT_ONCE < left(at, copier) ? __ldcg(p.lines + at.column + copier / 8 + j * AT_ONCE) * p.pitch : 0;
  }

  INLINE void copy(const Arguments& p, Place at, u32 target, u32 step, u32 copier) const {
    target += copier / 8 * 128 + (copier ^ copier / 8) % 8 * 16;
    UNROLL for (int slab = 0; slab < SLABS; ++slab) {
      const u32 piece = (step * SLABS + slab) * 8 + copier % 8;
      const uint4* source = p.gathered + min(piece, p.length - 1);
      asm volatile("" : "+l"(source));  // or the compiler works it out again for each line
      UNROLL for (int j = 0; j < ROUNDS; ++j)
        if (j * AT_ONCE < left(at, copier))
          copy_16_bytes(target + slab * Columns::SLAB_BYTES + j * AT_ONCE * 128, source, starts[j], piece < p.length);
    }
  }
};

#else

INLINE const Work& work_of(const Arguments& p) { return p.work; }

INLINE Place locate(const Arguments& p, u32 tile) {
  const uint2 at = in_bands(p, tile % (p.tiles_m * p.tiles_n), p.tiles_n);
  return {int(at.x * ROWS), int(at.y * COLUMNS), int(tile / (p.tiles_m * p.tiles_n)), p.columns};
}

#endif
