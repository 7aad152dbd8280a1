// The Hopper instructions that the GEMM uses, one function each. Shared memory is addressed by 32-bit offsets.

struct alignas(64) TensorMap {
  u64 opaque[16];
};

// True in one thread of the warp. The compiler knows that, and issues what follows once, with no loop over the threads.
INLINE bool elected() {
  u32 chosen;
  asm volatile("{ .reg .pred chosen; elect.sync _|chosen, -1; selp.b32 %0, 1, 0, chosen; }" : "=r"(chosen));
  return chosen;
}

// Barriers

INLINE void barrier_init(u32 barrier, u32 arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barrier), "r"(arrivals) : "memory");
}

INLINE void barrier_wait(u32 barrier, u32 phase) {
  asm volatile(
      "{ .reg .pred done;\n"
      "again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;\n"
      "@!done bra again; }" ::"r"(barrier), "r"(phase) : "memory");
}

INLINE void barrier_expect(u32 barrier, u32 bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes) : "memory");
}

INLINE void barrier_arrive(u32 barrier) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(barrier) : "memory");
}

INLINE void barrier_arrive_at(u32 barrier, u32 rank) {
  asm volatile(
      "{ .reg .b32 remote;\n"
      "mapa.shared::cluster.u32 remote, %0, %1;\n"
      "mbarrier.arrive.shared::cluster.b64 _, [remote]; }" ::"r"(barrier), "r"(rank) : "memory");
}

// Waits for the four warps of a group, and says whether any of their threads votes yes.
INLINE bool group_any(u32 group, bool vote) {
  u32 any;
  asm volatile(
      "{ .reg .pred vote; setp.ne.b32 vote, %2, 0;\n"
      "bar.red.or.pred vote, %1, 128, vote;\n"
      "selp.b32 %0, 1, 0, vote; }" : "=r"(any) : "r"(group + 1), "r"(u32(vote)) : "memory");
  return any;
}

INLINE void group_sync(u32 group) { asm volatile("bar.sync %0, 128;" ::"r"(group + 1) : "memory"); }

INLINE void all_sync() { asm volatile("barrier.sync 0;" ::: "memory"); }  // warps may come from different places

INLINE void consumers_sync() { asm volatile("bar.sync 4, %0;" ::"n"(32 * WARPS) : "memory"); }

INLINE void cluster_sync() {
  asm volatile(
      "fence.mbarrier_init.release.cluster;\n"
      "barrier.cluster.arrive.relaxed.aligned;\n"
      "barrier.cluster.wait.aligned;" ::: "memory");
}

// The copy engine (TMA)

INLINE void prefetch_map(const TensorMap& map) { asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory"); }

INLINE void box_prefetch(const TensorMap& map, int x, int y, int z) {
  asm volatile("cp.async.bulk.prefetch.tensor.3d.L2.global [%0, {%1, %2, %3}];" ::"l"(&map), "r"(x), "r"(y), "r"(z)
               : "memory");
}

// The gate's and the up projection's rows in turns of 8, from a map whose last index counts such pairs.
INLINE void pairs_prefetch(const TensorMap& map, int k, int pair) {
  asm volatile("cp.async.bulk.prefetch.tensor.4d.L2.global [%0, {%1, 0, 0, %2}];" ::"l"(&map), "r"(k), "r"(pair)
               : "memory");
}

template <bool TO_BOTH>
INLINE void pairs_load(u32 target, u32 barrier, const TensorMap& map, int k, int pair) {
  if constexpr (TO_BOTH)
    asm volatile(
        "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster"
        " [%0], [%1, {%3, 0, 0, %4}], [%2], %5;" ::"r"(target), "l"(&map), "r"(barrier), "r"(k), "r"(pair),
        "h"(u16(3)) : "memory");
  else
    asm volatile(
        "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%3, 0, 0, %4}], [%2];"
        ::"r"(target), "l"(&map), "r"(barrier), "r"(k), "r"(pair) : "memory");
}

template <bool TO_BOTH>
INLINE void box_load(u32 target, u32 barrier, const TensorMap& map, int x, int y, int z) {
  if constexpr (TO_BOTH)
    asm volatile(
        "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster"
        " [%0], [%1, {%3, %4, %5}], [%2], %6;" ::"r"(target), "l"(&map), "r"(barrier), "r"(x), "r"(y), "r"(z),
        "h"(u16(3)) : "memory");
  else
    asm volatile(
        "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%3, %4, %5}], [%2];"
        ::"r"(target), "l"(&map), "r"(barrier), "r"(x), "r"(y), "r"(z) : "memory");
}

INLINE void box_store(u32 source, const TensorMap& map, int x, int y, int z, u64 policy) {
  asm volatile(
      "cp.async.bulk.tensor.3d.global.shared::cta.bulk_group.L2::cache_hint [%0, {%2, %3, %4}], [%1], %5;"
      ::"l"(&map), "r"(source), "r"(x), "r"(y), "r"(z), "l"(policy) : "memory");
}

INLINE void commit_box_stores() { asm volatile("cp.async.bulk.commit_group;" ::: "memory"); }

template <int UNREAD>
INLINE void wait_for_box_stores() {
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(UNREAD) : "memory");
}

INLINE void publish_to_copy_engine() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

// Copies by single threads, for what the copy engine cannot address

INLINE void copy_word(u32 target, const u32* source) {
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(target), "l"(source) : "memory");
}

// Writes 16 bytes: `source[index]` if it is `inside`, and else zeros.
INLINE void copy_16_bytes(u32 target, const uint4* source, u32 index, bool inside) {
  asm volatile(
      "{ .reg .b64 at; .reg .pred zeros; setp.eq.b32 zeros, %3, 0; mad.wide.u32 at, %2, 16, %1;\n"
      "cp.async.cg.shared.global [%0], [at], 16, zeros; }" ::"r"(target), "l"(source), "r"(index), "r"(u32(inside))
      : "memory");
}

INLINE void barrier_arrive_after_copies(u32 barrier) {
  asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(barrier) : "memory");
}

INLINE void wait_for_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

// The matrix unit. The generator lists the accumulators, since their number depends on the tile.

INLINE void mma_begin() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
INLINE void mma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int RUNNING>
INLINE void mma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(RUNNING) : "memory");
}

// Multiplies the first WIDTH columns. `rows` describes shared memory, or is four registers of unpacked weights.
template <int WIDTH, class Rows>
INLINE void mma(float (&sums)[COLUMNS / 2], const Rows& rows, u64 columns, u32 add) {
  MMA_OF_EACH_WIDTH
}

// Keeps the compiler from moving a use of the accumulators above the wait for them.
template <int N>
INLINE void pin(float (&sums)[N]) {
  UNROLL for (int i = 0; i < N; ++i) asm volatile("" : "+f"(sums[i])::"memory");
}

// Shared and global memory

// Stores with different TAGs are never merged into one, which would index the registers at run time.
template <int TAG>
INLINE void store_16x16(u32 address, const u32* pairs) {
  asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4}; // %5" ::"r"(address), "r"(pairs[0]),
               "r"(pairs[1]), "r"(pairs[2]), "r"(pairs[3]), "n"(TAG) : "memory");
}

template <int TAG, int SQUARES>
INLINE void store_transposed(u32 address, const u32* pairs) {
  if constexpr (SQUARES == 1)
    asm volatile("stmatrix.sync.aligned.m8n8.x1.trans.shared.b16 [%0], {%1}; // %2" ::"r"(address), "r"(pairs[0]),
                 "n"(TAG) : "memory");
  else
    asm volatile("stmatrix.sync.aligned.m8n8.x2.trans.shared.b16 [%0], {%1, %2}; // %3" ::"r"(address), "r"(pairs[0]),
                 "r"(pairs[1]), "n"(TAG) : "memory");
}

template <class Value>
INLINE Value& shared_at(u32 address) {
  return *static_cast<Value*>(__cvta_shared_to_generic(address));
}

INLINE u32 count_arrival(u32* counter) {
  u32 before;
  asm volatile("atom.acq_rel.gpu.global.add.u32 %0, [%1], 1;" : "=r"(before) : "l"(counter) : "memory");
  return before;
}

INLINE u32 arrivals(const u32* counter) {
  u32 count;
  asm volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(count) : "l"(counter) : "memory");
  return count;
}
