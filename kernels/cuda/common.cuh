// What every kernel of the family uses.

typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef long long i64;

#define INLINE __device__ __forceinline__
#define UNROLL _Pragma("unroll")
#define ALL_LANES 0xffffffffu

INLINE u32 lane() { return threadIdx.x % 32; }

// Dependent launch. Both do nothing in an ordinary launch.

INLINE void wait_for_earlier_kernel() { asm volatile("griddepcontrol.wait;" ::: "memory"); }
INLINE void admit_next_kernel() { asm volatile("griddepcontrol.launch_dependents;" ::: "memory"); }

// Arithmetic

enum Format { F32, BF16, F16 };

INLINE float widen(u32 bits, int format) {
  float half;
  asm("cvt.f32.f16 %0, %1;" : "=f"(half) : "h"(u16(bits)));
  return format == F16 ? half : __uint_as_float(format == BF16 ? bits << 16 : bits);
}

INLINE u32 narrow(float first, float second) {
  u32 pair;
  if constexpr (DEST == BF16)
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  else
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  return pair;
}

// Adds `factor` times each of the 8 values of DEST's type in `packed`.
INLINE void add_widened(float (&values)[8], uint4 packed, float factor) {
  const u32 pairs[] = {packed.x, packed.y, packed.z, packed.w};
  UNROLL for (int i = 0; i < 8; ++i) values[i] = fmaf(factor, widen(pairs[i / 2] >> i % 2 * 16, DEST), values[i]);
}

// The scale of a group that is rounded to e4m3, which takes the largest of its sizes to 448.
INLINE float e4m3_scale(float largest) { return fmaxf(largest, 1e-30f) / 448.f; }

INLINE u32 as_e4m3(const float* values, float factor) {
  u16 pair;
  asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(values[1] * factor), "f"(values[0] * factor));
  return pair;
}

INLINE u32 transposed(u32 pair) {
  asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(pair));
  return pair;
}

INLINE float fast_tanh(float x) {
  asm("tanh.approx.f32 %0, %0;" : "+f"(x));
  return x;
}

INLINE float finite_below(float x) {
  asm("max.NaN.f32 %0, %0, 0fFF7FFFFF;" : "+f"(x));
  return x;
}
