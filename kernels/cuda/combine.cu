// The weighted sum of each token's experts' results, always in the same order. A thread writes 16 bytes of one token's.

#include "common.cuh"

extern "C" __global__ void __launch_bounds__(THREADS)
    combine(const uint4* results, uint4* d, const int* places, const void* shares, i64 pitch, u32 length, u32 blocks,
            u32 top_k, u32 share_format) {
  const u32 token = blockIdx.x / blocks, along = blockIdx.x % blocks * THREADS + threadIdx.x;
  float total[8] = {};
  admit_next_kernel();
  for (u32 first = 0; first < top_k; first += SLOTS) {
    int place[SLOTS];
    u32 share[SLOTS];
    UNROLL for (int j = 0; j < SLOTS; ++j) {  // all that wrote these had ended when this kernel was admitted
      const u32 pair = token * top_k + min(first + j, top_k - 1);
      place[j] = first + j < top_k && along < length ? __ldcg(places + pair) : -1;
      share[j] = share_format == F32 ? __ldcg(static_cast<const u32*>(shares) + pair)
                                     : __ldcg(static_cast<const u16*>(shares) + pair);
    }
    wait_for_earlier_kernel();
    uint4 values[SLOTS];
    UNROLL for (int j = 0; j < SLOTS; ++j)
      values[j] = place[j] < 0 ? uint4{} : __ldcg(results + u64(place[j]) * length + along);
    UNROLL for (int j = 0; j < SLOTS; ++j)
      add_widened(total, values[j], place[j] < 0 ? 0.f : widen(share[j], share_format));
  }
  if (along < length)
    d[token * pitch + along] = {narrow(total[0], total[1]), narrow(total[2], total[3]), narrow(total[4], total[5]),
                                narrow(total[6], total[7])};
}
