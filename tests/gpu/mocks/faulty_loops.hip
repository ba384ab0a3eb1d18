// One sound elimination, and a kernel for each fault that the factorisations' gates look for.

#include "gpu/wave/group.h"

using namespace jrx::gpu;

JRX_DEVICE int by_dpp(int bid) { return group_reduce<16>(bid, Larger{}); }

JRX_DEVICE int by_permutes(int bid) {
  JRX_UNROLL
  for (int bit = 1; bit < 16; bit *= 2) bid = Larger{}(bid, shuffle_xor<16>(bid, bit));
  return bid;
}

template <int kCount>
JRX_DEVICE float multiply_adds(float x, float factor) {
  JRX_UNROLL
  for (int i = 0; i < kCount; ++i) x = __builtin_fmaf(x, factor, x);
  return x;
}

template <int kWork, class Search>
JRX_DEVICE float step(float x, int bid, Search search) {
  const float pivot = shuffle<16>(x, search(bid) & 15);
  return multiply_adds<kWork>(x, __builtin_amdgcn_rcpf(pivot));
}

template <int kWork, class Search>
JRX_DEVICE void eliminate(float* data, int n, Search search) {
  float x = data[threadIdx.x];
  JRX_NO_UNROLL
  for (int k = 0; k < n; ++k) {
    if (__builtin_amdgcn_readfirstlane(__float_as_int(x)) & 1) {  // the careful copy
      x = step<300>(x, __float_as_int(group_reduce<16>(x, Plus{}) * x), search);
      asm volatile("s_nop 1" : "+v"(x));
    } else {
      x = step<kWork>(x, __float_as_int(x), search);
    }
  }
  data[threadIdx.x] = multiply_adds<300>(x, x);
}

using Sums = float __attribute__((ext_vector_type(4)));

JRX_DEVICE Sums product(float x, Sums sums) {
#ifdef __GFX9__
  return __builtin_amdgcn_mfma_f32_16x16x4f32(x, x, sums, 0, 0, 0);
#else
  return sums + x * x;
#endif
}

extern "C" {

__global__ void sound(float* data, int n) { eliminate<100>(data, n, by_dpp); }

__global__ void idle(float* data, int n) { eliminate<4>(data, n, by_dpp); }

__global__ void permuting(float* data, int n) { eliminate<100>(data, n, by_permutes); }

__global__ void permuting_too(float* data, int n) {
  eliminate<100>(data, n, [](int bid) { return Larger{}(by_dpp(bid), shuffle_xor<16>(bid, 1)); });
}

// The last register of a wave, and on CDNA an accumulator too.
__global__ void __launch_bounds__(64) greedy() {
  asm volatile("" ::: "v255");
#ifdef __GFX9__
  asm volatile("" ::: "a0");
#endif
}

__global__ void cores_in_loop(const float* in, Sums* out, int n) {
  Sums sums = {};
  for (int k = 0; k < n; ++k) sums = product(in[k], sums);
  out[threadIdx.x] = sums;
}

__global__ void cores_after_loop(const float* in, Sums* out, int n) {
  Sums sums = {};
  for (int k = 0; k < n; ++k) sums += in[k];
  out[threadIdx.x] = product(in[threadIdx.x], sums);
}
}
