// A persistent, warp-specialised GEMM for sm_90. One thread drives the copy engine, and fills a ring of stages in
// shared memory. Where there are scales or gathered lines, it is one of 128 COPIERS that add those. One to three groups
// of four warps multiply from the ring: all on one tile, or with PING_PONG on alternate tiles, so that one group's
// epilogue runs beside the other's main loop.

#include "common.cuh"
#include "ptx.cuh"
#include "arguments.cuh"
#include "schedule.cuh"
#include "epilogue.cuh"
#include "store.cuh"
#include "ring.cuh"
#include "groups.cuh"
#if CODES
#include "codes.cuh"
#elif ITEM_BYTES == 1
#include "promote.cuh"
#endif

// Every warp waits here once for the barriers to be set up, after whatever it can work out without them.
INLINE void meet() {
  all_sync();
  if (CLUSTER > 1) cluster_sync();
}

INLINE void produce(const Arguments& p, const TensorMap& rows, const TensorMap& columns,
                    const TensorMap& rows_tail, const TensorMap& columns_tail, bool first_warp) {
  const u32 copier = threadIdx.x % 128;
  Walk walk;
  Ring ring;
  for (bool opening = true; walk.next(p, work_of(p)); opening = false) {
    const Place at = locate(p, walk.tile);
    const int row_entry = at.batch * (GATED ? p.rows / 8 : p.row_batch), column_entry = at.batch * p.column_batch;
    const Rows::Loads of_rows = Rows::loads(rows, rows_tail, p.rows - at.row, p.tail_rows);
    if (opening) {
      // The L2 cache is coherent, so filling it is safe even while the earlier kernel still writes these operands.
      if (first_warp && elected())
        _Pragma("unroll 1") for (u32 step = walk.first; step < walk.first + min(walk.count, p.prefetch_steps); ++step) {
          if (GROUPS || at.column < COLUMNS * CLUSTER) Rows::prefetch(rows, at.row, row_entry, step);
          if (!GROUPS && at.row < ROWS * CLUSTER) Columns::prefetch(columns, at.column, column_entry, step);
        }
      __syncwarp();
      if (!GROUPS) meet();
      wait_for_earlier_kernel();
    }
#if GATHERED
    Gather gather;
    gather.find(p, at, copier);
#elif !GROUPS
    const Columns::Loads of_columns = Columns::loads(columns, columns_tail, p.columns - at.column, p.tail_columns);
#endif
    _Pragma("unroll 1") for (u32 step = walk.first; step < walk.first + walk.count; ++step, ring.advance()) {
      const u32 target = stage_at(ring.stage), barrier = filled(ring.stage);
      barrier_wait(drained(ring.stage), ring.phase ^ 1);
      if (first_warp && elected()) {
#if GATHERED
        barrier_expect(barrier, of_rows.bytes);
#elif GROUPS
        barrier_expect(barrier, of_rows.bytes + boxes_of(at) * GRAIN * 128 * SLABS);
#else
        barrier_expect(barrier, of_rows.bytes + of_columns.bytes);
#endif
        Rows::load(target, barrier, of_rows.map, at.row, row_entry, step);
#if !GROUPS
        Columns::load(target + Rows::BYTES, barrier, of_columns.map, at.column, column_entry, step);
#elif !GATHERED
        load_boxes(target + Rows::BYTES, barrier, columns, at, step);
#endif
      }
#if SCALE_WORDS
      UNROLL for (int first = 0; first < SCALE_WORDS; first += COPIERS)
        if (const u32 word = first + copier; word < SCALE_WORDS)
          copy_word(scales_at(ring.stage) + 4 * word, scale_source(p, at, step, word));
#endif
#if GATHERED
      gather.copy(p, at, target + Rows::BYTES, step, copier);
#endif
      if (COPIERS) barrier_arrive_after_copies(barrier);
      __syncwarp();
    }
  }
  if (GROUPS) wait_for_earlier_kernel();  // even with no tile: the next kernel counts on all before that one being done
  admit_next_kernel();
  if (COPIERS) wait_for_copies();
  if (CLUSTER > 1)  // the other workgroup signals these barriers, so they must outlive its main loop
    for (int i = 0; i < STAGES; ++i, ring.advance()) barrier_wait(drained(ring.stage), ring.phase ^ 1);
}

#if !CODES
// `begun()` runs once the stage before this one is done with.
template <int WIDTH, class Begun>
INLINE void multiply_stage(Sums& sums, u32 stage, u32 block, bool add, Begun begun) {
  mma_begin();
  UNROLL for (int b = 0; b < BLOCKS; ++b)
    UNROLL for (int slice = 0; slice < 4 * SLABS; ++slice)
      mma<WIDTH>(sums[b], Rows::describe(stage_at(stage) + 8192 * (block + b), slice),
                 Columns::describe(stage_at(stage) + Rows::BYTES, slice), add || slice);
  mma_commit();
  mma_wait<1>();
  begun();
}
#endif

// Multiplies `count` stages, by the narrowest instruction that has `columns`. `meanwhile()` runs while that works.
template <int WIDTH = GRAIN, class Meanwhile>
INLINE void main_loop(Sums& sums, Ring& ring, u32 count, int columns, u32 block, u32 group, Meanwhile meanwhile) {
  if constexpr (WIDTH < COLUMNS)
    if (columns > WIDTH) return main_loop<WIDTH + GRAIN>(sums, ring, count, columns, block, group, meanwhile);
  u32 previous = 0;
  _Pragma("unroll 1") for (u32 step = 0; step < count; ++step, previous = ring.stage, ring.advance()) {
    barrier_wait(filled(ring.stage), ring.phase);
#if ITEM_BYTES == 1
    promote_stage(sums, ring.stage, block, meanwhile);
#else
    multiply_stage<WIDTH>(sums, ring.stage, block, step, [&] {
      if (step) release(previous);
    });
    meanwhile();
#endif
  }
  if (PING_PONG && lane() == 0) barrier_arrive(turn_of(group ^ 1));
  if constexpr (ITEM_BYTES > 1) {
    mma_wait<0>();
    UNROLL for (int b = 0; b < BLOCKS; ++b) pin(sums[b]);
    release(previous);
  }
}

INLINE void consume(const Arguments& p, const TensorMap& d, const TensorMap& d_tail, u32 warp) {
  // Nothing hides the last tile's stores, so that one leaves at once, through the ring, which is empty by then.
  constexpr bool ENDS_IN_RING = STAGED && !PING_PONG && Outbox::CHUNKS > 1 &&
                                WARPS * Outbox::CHUNKS * Outbox::CHUNK_BYTES <= STAGES * STAGE_BYTES;
  const u32 group = warp / 4, block = PING_PONG ? 0 : group * BLOCKS;
  Walk walk;
  Ring ring;
  Outbox outbox;
  Sums sums;
  const auto send_chunk = [&] { outbox.send_chunk(p, d, d_tail, stage_at(STAGES), warp); };
  const auto send_rest = [&] {
    if constexpr (STAGED) _Pragma("unroll 1") while (!outbox.empty()) send_chunk();
  };
  if (!GROUPS) meet();
  wait_for_earlier_kernel();
  for (u32 piece = 0; walk.next(p, work_of(p)); ++piece) {
    if (PING_PONG && piece % 2 != group) {
      ring.skip(walk.count);
      continue;
    }
    Epilogue epilogue;
    Place at = locate(p, walk.tile);
    at.row += 64 * block + 16 * (warp % 4);
    epilogue.fetch(p, at);
    if (PING_PONG && piece) barrier_wait(turn_of(group), (piece - 1) / 2 % 2);
    if (ITEM_BYTES == 1 || !OVERLAP || GROUPS) EACH_SUM sums[b][i] = 0.f;  // tells the compiler that the last are dead
    main_loop(sums, ring, walk.count, at.end - at.column, block, group, [&] {
      if constexpr (OVERLAP)
        if (!outbox.empty()) send_chunk();
    });
    if (OVERLAP) send_rest();
    // The vote and the __syncwarp show the compiler that the warp stays together. It then keeps the ring's addresses
    // in uniform registers, where the matrix instruction takes them from.
    const bool complete =
        walk.count == p.steps || __any_sync(ALL_LANES, gather_pieces(p, work_of(p), walk, warp, sums));
    if (complete) epilogue.apply(p, at, sums);
    if (!STAGED && complete) store_directly(p, at, sums);
    if (STAGED) outbox.fill(sums, at, complete);
    if (ENDS_IN_RING && walk.last(work_of(p))) break;
    if (!OVERLAP) send_rest();
    __syncwarp();
  }
  if constexpr (ENDS_IN_RING) {
    consumers_sync();
    if (!outbox.empty()) outbox.send_all(p, d, d_tail, stage_at(0), warp);
  } else if (OVERLAP) {
    send_rest();
  }
  if (STAGED && lane() == 0) wait_for_box_stores<0>();
}

extern "C" __global__ void __launch_bounds__(THREADS, 1)
    KERNEL(const __grid_constant__ TensorMap rows, const __grid_constant__ TensorMap columns,
           const __grid_constant__ TensorMap d, const __grid_constant__ TensorMap d_tail,
           const __grid_constant__ TensorMap rows_tail, const __grid_constant__ TensorMap columns_tail,
           const __grid_constant__ Arguments p) {
  const u32 warp = __shfl_sync(ALL_LANES, threadIdx.x / 32, 0);
  if (warp == 1 && elected()) {
    prefetch_map(rows);
    if (!GATHERED) prefetch_map(columns);
    if (p.tail_rows) prefetch_map(rows_tail);
    if (p.tail_columns) prefetch_map(columns_tail);
    if (STAGED && p.d_aligned) prefetch_map(d), prefetch_map(d_tail);
  }
  if (warp == 2 && elected()) {
    UNROLL for (int i = 0; i < STAGES; ++i)
      barrier_init(filled(i), 1 + COPIERS), barrier_init(drained(i), CLUSTER * TILE_WARPS);
    if (PING_PONG) barrier_init(turn_of(0), 4), barrier_init(turn_of(1), 4);
    publish_to_copy_engine();
  }
  __syncwarp();
#if GROUPS
  if (warp == 3 && !p.ordered) wait_for_earlier_kernel();
  if (warp == 3) count_tiles(p);
  __syncwarp();
  meet();
#endif

  if (warp >= WARPS) {
    if constexpr (CONSUMER_REGISTERS) asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(PRODUCER_REGISTERS));
    if (COPIERS || warp == WARPS)
      produce(p, rows, columns, rows_tail, columns_tail, !COPIERS || warp == WARPS);
    else if (!GROUPS)
      meet();
  } else {
    if constexpr (CONSUMER_REGISTERS) asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(CONSUMER_REGISTERS));
    consume(p, d, d_tail, warp);
  }
}
