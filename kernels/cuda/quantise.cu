// Rounds x to e4m3, with a scale for each 128 values of a token. Sixteen threads share those values.

#include "common.cuh"

extern "C" __global__ void __launch_bounds__(THREADS)
    quantise(const uint4* x, uint2* codes, float* scales, i64 pitch, u32 tokens, u32 groups) {
  const u32 piece = blockIdx.x * (THREADS / 16) + threadIdx.x / 16, token = piece / groups, group = piece % groups;
  float values[8] = {}, largest = 0.f;
  admit_next_kernel();
  wait_for_earlier_kernel();
  if (token < tokens) add_widened(values, __ldcg(x + token * pitch + 16 * group + lane() % 16), 1.f);
  UNROLL for (int i = 0; i < 8; ++i) largest = fmaxf(largest, fabsf(values[i]));
  UNROLL for (int by = 1; by < 16; by *= 2) largest = fmaxf(largest, __shfl_xor_sync(ALL_LANES, largest, by));
  if (token >= tokens) return;
  const float scale = e4m3_scale(largest), factor = 1.f / scale;
  if (lane() % 16 == 0) scales[u64(group) * tokens + token] = scale;
  codes[u64(piece) * 16 + lane() % 16] = {as_e4m3(values, factor) | as_e4m3(values + 2, factor) << 16,
                                          as_e4m3(values + 4, factor) | as_e4m3(values + 6, factor) << 16};
}
