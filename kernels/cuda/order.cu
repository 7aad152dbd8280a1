// Sorts the pairs of a token and one of its experts by expert, keeping the tokens' order. A workgroup serves one
// expert, and counts for itself how many pairs come before its own, so none waits for another and every run sorts
// alike. Each warp takes one stretch of the pairs.

#include "common.cuh"

constexpr int WARPS = THREADS / 32, AT_ONCE = 8;

extern "C" __global__ void __launch_bounds__(THREADS)
    order(const int* ids, int* offsets, int* lines, int* places, u32 wide, u32 pairs, u32 top_k, u32 experts) {
  __shared__ u32 of_earlier[WARPS], of_own[WARPS];
  const u32 expert = blockIdx.x, warp = threadIdx.x / 32, stretch = (pairs + THREADS - 1) / THREADS * 32;
  const u32 start = min(warp * stretch, pairs), end = min(start + stretch, pairs);
  wait_for_earlier_kernel();
  admit_next_kernel();

  // An id outside the range, which may have 64 bits, reads as `experts`.
  u32 found[AT_ONCE];
  const auto read = [&](u32 first) {
    UNROLL for (int j = 0; j < AT_ONCE; ++j) {
      const u32 pair = first + 32 * j + lane();
      const u64 id =
          pair >= end ? experts : wide ? __ldcg(reinterpret_cast<const u64*>(ids) + pair) : u32(__ldcg(ids + pair));
      found[j] = min(id, u64(experts));
    }
  };
  u32 earlier = 0, own = 0;
  for (u32 first = start; first < end; first += 32 * AT_ONCE) {
    read(first);
    UNROLL for (int j = 0; j < AT_ONCE; ++j) earlier += found[j] < expert, own += found[j] == expert;
  }
  earlier = __reduce_add_sync(ALL_LANES, earlier), own = __reduce_add_sync(ALL_LANES, own);
  if (lane() == 0) of_earlier[warp] = earlier, of_own[warp] = own;
  __syncthreads();

  u32 place = __reduce_add_sync(ALL_LANES, lane() < WARPS ? of_earlier[lane()] + (lane() < warp) * of_own[lane()] : 0);
  if (threadIdx.x == THREADS - 1) offsets[expert] = place + own;
  for (u32 first = start; first < end && (own || !expert); first += 32 * AT_ONCE) {
    if (stretch > 32 * AT_ONCE) read(first);
    UNROLL for (int j = 0; j < AT_ONCE; ++j) {
      const u32 pair = first + 32 * j + lane(), chosen = __ballot_sync(ALL_LANES, found[j] == expert);
      const u32 at = place + __popc(chosen & (1u << lane()) - 1);
      if (found[j] == expert) lines[at] = pair / top_k, places[pair] = at;
      if (!expert && pair < end && found[j] == experts) places[pair] = -1;
      place += __popc(chosen);
    }
  }
}
