// A GEMM of a few tokens, whose time is that of reading the weight. Threads load both operands straight into
// their registers, so nothing is set up before the first load. The warps of a workgroup share ROWS rows and take turns
// along K: a weight gives many small tiles, and none is cut between workgroups.
//
// Threads read rows in pieces of 16 bytes. The compiler waits for all STAGES steps' loads at once, so it is other warps
// that hide the wait. Prefetching into the L2 cache is slower.

#include "common.cuh"
#include "arguments.cuh"
#include "epilogue.cuh"

constexpr int ROW_BLOCKS = ROWS / 16, COLUMN_BLOCKS = COLUMNS / 8;
constexpr int TURN = WARPS * WARP_PIECES;  // the pieces of a row that the workgroup reads in one step

// Lengths and pitches count pieces of 16 bytes, and `scales_ld` words.
struct Operands {
  const uint4 *a, *b;
  const u32* scales;
  const float* x_scales;  // null unless B comes in e4m3
  i64 token_step, group_step;
  u32 a_pitch, b_pitch, length, scales_ld;
};

// Leaves the L1 cache to the tokens.
INLINE uint4 read_once(const uint4* source) {
  uint4 piece;
  asm volatile("ld.global.L1::no_allocate.L2::256B.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(piece.x), "=r"(piece.y), "=r"(piece.z), "=r"(piece.w) : "l"(source) : "memory");
  return piece;
}

INLINE u32 word_of(uint4 words, int i) { return i == 0 ? words.x : i == 1 ? words.y : i == 2 ? words.z : words.w; }

INLINE void mma(float* sums, u32 upper, u32 lower, u32 upper_next, u32 lower_next, u32 tokens, u32 tokens_next) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32." INPUTS ".f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(upper), "r"(lower), "r"(upper_next), "r"(lower_next), "r"(tokens), "r"(tokens_next));
}

// A thread's rows of the weight and its tokens, which lie 8 apart. Those past the last repeat it.
struct Lines {
  u32 rows[2 * ROW_BLOCKS], columns[COLUMN_BLOCKS];

  INLINE Lines(const Arguments& p, Place at) {
    const int own = lane() / 4;
    UNROLL for (int i = 0; i < 2 * ROW_BLOCKS; ++i) rows[i] = unpaired(p, min(at.row + 8 * i + own, p.rows - 1));
    UNROLL for (int i = 0; i < COLUMN_BLOCKS; ++i) columns[i] = min(at.column + 8 * i + own, p.columns - 1);
  }
};

#if BLOCK_SCALED
#include "direct_e4m3.cuh"
#else
#include "direct_step.cuh"
#endif

extern __shared__ float4 partials[][ROW_BLOCKS][COLUMN_BLOCKS][32];

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENTS)
    gemm(const __grid_constant__ Operands from, const __grid_constant__ Arguments p) {
  const u32 warp = __shfl_sync(ALL_LANES, threadIdx.x / 32, 0);
  Place at = {int(blockIdx.x / p.tiles_n * ROWS), int(blockIdx.x % p.tiles_n * COLUMNS), 0, p.columns};
  const Lines lines(p, at);
  wait_for_earlier_kernel();

  Step steps[STAGES];
  const auto load = [&](int stage, u32 first) {
    if (first < from.length) steps[stage].load(from, lines, first + lane() % 4);
  };
  UNROLL for (int stage = 0; stage < STAGES; ++stage) load(stage, stage * TURN + WARP_PIECES * warp);
  Epilogue epilogue;
  at.row += 16 * warp;
  if (warp < ROW_BLOCKS) epilogue.fetch(p, at);
  float sums[ROW_BLOCKS][SUMS] = {};
  _Pragma("unroll 1") for (u32 first = WARP_PIECES * warp; first < from.length; first += STAGES * TURN)
    UNROLL for (int stage = 0; stage < STAGES; ++stage) {
      if (first + stage * TURN >= from.length) break;
      steps[stage].multiply(from, sums);
      load(stage, first + (stage + STAGES) * TURN);
    }
  admit_next_kernel();

  UNROLL for (int b = 0; b < ROW_BLOCKS; ++b)
    UNROLL for (int i = 0; i < SUMS; i += 4)
      partials[warp][b][i / 4][lane()] = {sums[b][i], sums[b][i + 1], sums[b][i + 2], sums[b][i + 3]};
  __syncthreads();
  if (warp >= ROW_BLOCKS) return;
  Sums total = {};
  UNROLL for (int other = 0; other < WARPS; ++other)
    UNROLL for (int i = 0; i < SUMS; i += 4) {
      const float4 part = partials[other][warp][i / 4][lane()];
      total[0][i] += part.x, total[0][i + 1] += part.y, total[0][i + 2] += part.z, total[0][i + 3] += part.w;
    }
  epilogue.apply(p, at, total);
  store_directly(p, at, total);
}
