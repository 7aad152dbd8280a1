// A persistent, warp-specialised GEMM for sm_90. One thread drives the copy engine, and fills a ring of stages in
// shared memory. One to three groups of four warps multiply from it: all on one tile, or with PING_PONG on alternate
// tiles, so that one group's epilogue runs beside the other's main loop.

#include "ptx.cuh"
#include "schedule.cuh"
#include "epilogue.cuh"
#include "store.cuh"

// One operand's part of a stage: SLABS slabs, each EXTENT rows or columns by 128 bytes of K. In a cluster, each
// workgroup loads half of a SHARED operand for both. Halves are whole groups of 8 lines, so two may meet in one.
//
// The copy engine takes longer to fill a line with zeros than to load it. So a box that crosses the operand's end is
// loaded through a shorter one, the `tail`, and a box beyond the end not at all. The lines that this leaves stale only
// make results that lie outside D.
template <int EXTENT, bool K_MAJOR, bool SHARED, bool PAIRED>
struct Operand {
  static constexpr int BOXES = K_MAJOR ? 1 : (EXTENT + 63) / 64;
  static constexpr int BOX_BYTES = K_MAJOR ? EXTENT * 128 : 8192, SLAB_BYTES = BOXES * BOX_BYTES;
  static constexpr int BYTES = SLABS * SLAB_BYTES, SECOND_HALF = EXTENT / 16 * 8;
  static constexpr int HEIGHT = SHARED ? EXTENT - SECOND_HALF : EXTENT;

  // How one tile is loaded: this workgroup's map, or null for nothing, and what arrives from both in each step.
  struct Loads {
    const TensorMap* map;
    u32 bytes;
  };

  // `left` counts the operand's lines from the tile's first, and `tail_lines` those of the tail's box.
  INLINE static Loads loads(const TensorMap& map, const TensorMap& tail, int left, int tail_lines) {
    if (!K_MAJOR) return {&map, BYTES};
    const auto lines = [&](int rest) { return PAIRED ? HEIGHT : rest <= 0 ? 0 : rest == tail_lines ? rest : HEIGHT; };
    const int first = lines(left), second = SHARED ? lines(left - SECOND_HALF) : 0;
    const int own = SHARED && cluster_rank() ? second : first;
    return {own == HEIGHT ? &map : own ? &tail : nullptr, u32(first + second) * 128 * SLABS};
  }

  template <class Visit>
  INLINE static void each_box(int origin, u32 step, Visit visit) {
    const int half = SHARED ? cluster_rank() : 0;
    UNROLL for (int slab = 0; slab < SLABS; ++slab)
      UNROLL for (int box = 0; box < BOXES; ++box) {
        const int k = (step * SLABS + slab) * (128 / ITEM_BYTES);
        const u32 offset = slab * SLAB_BYTES + box * BOX_BYTES + half * (K_MAJOR ? SECOND_HALF * 128 : BOX_BYTES / 2);
        K_MAJOR ? visit(offset, k, origin + half * SECOND_HALF) : visit(offset, origin + 64 * box, k + 32 * half);
      }
  }

  INLINE static void prefetch(const TensorMap& map, int origin, int batch, u32 step) {
    each_box(origin, step, [&](u32, int x, int y) {
      PAIRED ? pairs_prefetch(map, x, y / 16) : box_prefetch(map, x, y, batch);
    });
  }

  INLINE static void load(u32 target, u32 barrier, const TensorMap* from, int origin, int batch, u32 step) {
    if (!from) return;
    const TensorMap& map = *from;
    each_box(origin, step, [&](u32 at, int x, int y) {
      PAIRED ? pairs_load<SHARED>(target + at, barrier, map, x, y / 16)
             : box_load<SHARED>(target + at, barrier, map, x, y, batch);
    });
  }

  // What the matrix unit needs to find one of a stage's 32-byte slices of K: address, two strides, 128-byte swizzle.
  INLINE static u64 describe(u32 address, int slice) {
    const u32 offset = slice / 4 * SLAB_BYTES + slice % 4 * (K_MAJOR ? 32 : 2048);
    const u32 low = (address % 0x40000 / 16 | (K_MAJOR ? 1 : BOX_BYTES / 16) << 16) + offset / 16;
    return low | u64(1024 / 16) << 32 | 1ull << 62;
  }
};

typedef Operand<ROWS, ROWS_K_MAJOR, SHARE_ROWS, GATED && SWAP> Rows;
typedef Operand<COLUMNS, COLUMNS_K_MAJOR, SHARE_COLUMNS, GATED && !SWAP> Columns;

constexpr int STAGE_BYTES = Rows::BYTES + Columns::BYTES;
constexpr int WARP_BUFFER_BYTES = STAGED ? BUFFERS * Outbox::CHUNK_BYTES : 0;
constexpr int BARRIERS_AT = STAGES * STAGE_BYTES + WARPS * WARP_BUFFER_BYTES;
static_assert(BARRIERS_AT + 16 * STAGES + 16 == SHARED_BYTES, "the generator and the kernel disagree on the layout");

extern __shared__ __align__(1024) char shared_memory[];

INLINE u32 stage_at(u32 stage) { return u32(__cvta_generic_to_shared(shared_memory)) + stage * STAGE_BYTES; }
INLINE u32 filled(u32 stage) { return stage_at(0) + BARRIERS_AT + 8 * stage; }
INLINE u32 drained(u32 stage) { return filled(STAGES + stage); }
INLINE u32 turn_of(u32 group) { return filled(2 * STAGES + group); }

struct Ring {
  u32 stage = 0, phase = 0;

  INLINE void advance() {
    if (++stage == STAGES) stage = 0, phase ^= 1;
  }

  INLINE void skip(u32 steps) {
    phase ^= (stage + steps) / STAGES % 2;
    stage = (stage + steps) % STAGES;
  }
};

INLINE void produce(const Arguments& p, const TensorMap& rows, const TensorMap& columns,
                    const TensorMap& rows_tail, const TensorMap& columns_tail) {
  Walk walk;
  Ring ring;
  for (bool opening = true; walk.next(p); opening = false) {
    const Place at = locate(p, walk.tile);
    const int row_batch = at.batch * p.row_batch, column_batch = at.batch * p.column_batch;
    const Rows::Loads of_rows = Rows::loads(rows, rows_tail, p.rows - at.row, p.tail_rows);
    const Columns::Loads of_columns = Columns::loads(columns, columns_tail, p.columns - at.column, p.tail_columns);
    if (opening) {
      // The L2 cache is coherent, so filling it is safe even while the earlier kernel still writes these operands.
      _Pragma("unroll 1") for (u32 step = walk.first; step < walk.first + min(walk.count, p.prefetch_steps); ++step) {
        if (at.column < COLUMNS * CLUSTER) Rows::prefetch(rows, at.row, row_batch, step);
        if (at.row < ROWS * CLUSTER) Columns::prefetch(columns, at.column, column_batch, step);
      }
      wait_for_earlier_kernel();
    }
    _Pragma("unroll 1") for (u32 step = walk.first; step < walk.first + walk.count; ++step, ring.advance()) {
      barrier_wait(drained(ring.stage), ring.phase ^ 1);
      barrier_expect(filled(ring.stage), of_rows.bytes + of_columns.bytes);
      Rows::load(stage_at(ring.stage), filled(ring.stage), of_rows.map, at.row, row_batch, step);
      Columns::load(stage_at(ring.stage) + Rows::BYTES, filled(ring.stage), of_columns.map, at.column, column_batch, step);
    }
  }
  admit_next_kernel();
  if (CLUSTER > 1)  // the other workgroup signals these barriers, so they must outlive its main loop
    for (int i = 0; i < STAGES; ++i, ring.advance()) barrier_wait(drained(ring.stage), ring.phase ^ 1);
}

INLINE void release(u32 stage) {
  if (CLUSTER == 1 && lane() == 0) barrier_arrive(drained(stage));
  if (CLUSTER > 1 && lane() < CLUSTER) barrier_arrive_at(drained(stage), lane());
}

INLINE void multiply_block(float (&sums)[SUMS], u32 stage, u32 block, bool add) {
  UNROLL for (int slice = 0; slice < 4 * SLABS; ++slice)
    mma(sums, Rows::describe(stage_at(stage) + 8192 * block, slice),
        Columns::describe(stage_at(stage) + Rows::BYTES, slice), add || slice);
}

// Multiplies `count` stages. `meanwhile()` runs while the matrix unit is busy.
template <class Meanwhile>
INLINE void main_loop(Sums& sums, Ring& ring, u32 count, u32 block, u32 group, Meanwhile meanwhile) {
  constexpr bool PROMOTE = ITEM_BYTES == 1;  // the unit keeps about 14 bits of an 8-bit float sum, so add up in f32
  if (PROMOTE || !OVERLAP) EACH_SUM sums[b][i] = 0.f;  // tells the compiler that the last tile's sums are dead
  u32 previous = 0;
  _Pragma("unroll 1") for (u32 step = 0; step < count; ++step, previous = ring.stage, ring.advance()) {
    barrier_wait(filled(ring.stage), ring.phase);
    if constexpr (PROMOTE) {
      float part[SUMS];
      UNROLL for (int b = 0; b < BLOCKS; ++b) {
        mma_begin();
        multiply_block(part, ring.stage, block + b, false);
        mma_commit();
        if (b == 0) meanwhile();
        mma_wait<0>();
        pin(part);
        if (b == BLOCKS - 1) release(ring.stage);
        UNROLL for (int i = 0; i < SUMS; ++i) sums[b][i] += part[i];
        pin(sums[b]);
      }
    } else {
      mma_begin();
      UNROLL for (int b = 0; b < BLOCKS; ++b) multiply_block(sums[b], ring.stage, block + b, step);
      mma_commit();
      mma_wait<1>();
      if (step) release(previous);
      meanwhile();
    }
  }
  if (PING_PONG && lane() == 0) barrier_arrive(turn_of(group ^ 1));
  if constexpr (!PROMOTE) {
    mma_wait<0>();
    UNROLL for (int b = 0; b < BLOCKS; ++b) pin(sums[b]);
    release(previous);
  }
}

INLINE void consume(const Arguments& p, const TensorMap& d, const TensorMap& d_tail, u32 warp) {
  const u32 group = warp / 4, block = PING_PONG ? 0 : group * BLOCKS;
  Walk walk;
  Ring ring;
  Outbox outbox;
  Sums sums;
  const auto send_chunk = [&] { outbox.send_chunk(p, d, d_tail, stage_at(STAGES) + warp * WARP_BUFFER_BYTES, warp); };
  const auto send_rest = [&] {
    if constexpr (STAGED) _Pragma("unroll 1") while (!outbox.empty()) send_chunk();
  };
  wait_for_earlier_kernel();
  for (u32 piece = 0; walk.next(p); ++piece) {
    if (PING_PONG && piece % 2 != group) {
      ring.skip(walk.count);
      continue;
    }
    Epilogue epilogue;
    Place at = locate(p, walk.tile);
    at.row += 64 * block + 16 * (warp % 4);
    epilogue.fetch(p, at);
    if (PING_PONG && piece) barrier_wait(turn_of(group), (piece - 1) / 2 % 2);
    main_loop(sums, ring, walk.count, block, group, [&] {
      if constexpr (OVERLAP)
        if (!outbox.empty()) send_chunk();
    });
    if (OVERLAP) send_rest();
    const bool complete = walk.count == p.steps || gather_pieces(p, walk, warp, sums);
    if (complete) epilogue.apply(p, at, sums);
    if (!STAGED && complete) store_directly(p, at, sums);
    if (STAGED) outbox.fill(sums, at, complete);
    if (!OVERLAP) send_rest();
  }
  if (OVERLAP) send_rest();
  if (STAGED && lane() == 0) wait_for_box_stores<0>();
}

extern "C" __global__ void __launch_bounds__(THREADS, 1)
    gemm(const __grid_constant__ TensorMap rows, const __grid_constant__ TensorMap columns,
         const __grid_constant__ TensorMap d, const __grid_constant__ TensorMap d_tail,
         const __grid_constant__ TensorMap rows_tail, const __grid_constant__ TensorMap columns_tail,
         const __grid_constant__ Arguments p) {
  const u32 warp = __shfl_sync(ALL_LANES, threadIdx.x / 32, 0);
  if (threadIdx.x == 32 * WARPS) prefetch_map(rows), prefetch_map(columns);
  if (threadIdx.x == 64 && p.tail_rows) prefetch_map(rows_tail);
  if (threadIdx.x == 96 && p.tail_columns) prefetch_map(columns_tail);
  if (threadIdx.x == 32 && STAGED && p.d_aligned) prefetch_map(d), prefetch_map(d_tail);
  if (threadIdx.x < STAGES) barrier_init(filled(threadIdx.x), 1), barrier_init(drained(threadIdx.x), CLUSTER * TILE_WARPS);
  if (threadIdx.x < 2) barrier_init(turn_of(threadIdx.x), 4);
  publish_to_copy_engine();
  __syncthreads();
  if (CLUSTER > 1) cluster_sync();

  if (warp >= WARPS) {
    if constexpr (CONSUMER_REGISTERS) asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(PRODUCER_REGISTERS));
    if (threadIdx.x == 32 * WARPS) produce(p, rows, columns, rows_tail, columns_tail);
  } else {
    if constexpr (CONSUMER_REGISTERS) asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(CONSUMER_REGISTERS));
    consume(p, d, d_tail, warp);
  }
}
