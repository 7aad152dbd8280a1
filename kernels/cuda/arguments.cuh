// A GEMM's arguments, and the terms in which its kernel sees them.
//
// The matrix unit multiplies 64 "rows" by up to 256 "columns". Columns run along M, where D is contiguous, and rows
// along N. SWAP exchanges the two, so that a tile fits any N to within 8. A group of four warps has BLOCKS of 64 rows.

constexpr int SUMS = COLUMNS / 2;  // accumulators of one thread in one block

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

// With GATED, the weight's row that lies at this place of the tiles, which hold 8 of each half in turn.
INLINE int unpaired(const Arguments& p, int index) {
  return GATED ? index / 16 * 8 + index % 8 + index / 8 % 2 * ((SWAP ? p.rows : p.columns) / 2) : index;
}
