// One sound kernel, and one for each fault that the compiler gates look for.

#include "gpu/vendor.h"

// Keeps kCount values live at once.
template <int kCount>
JRX_DEVICE void hold(volatile float* data) {
  float values[kCount];
#pragma unroll
  for (int i = 0; i < kCount; ++i) values[i] = data[threadIdx.x];
#pragma unroll
  for (int i = 0; i < kCount; ++i) data[threadIdx.x] = values[i];
}

extern "C" {

__global__ void sound(const float4* in, float4* out) { out[threadIdx.x] = in[threadIdx.x]; }

__global__ void narrow(const float* in, float* out) { out[threadIdx.x] = in[threadIdx.x]; }

__global__ void indexed(int* data) {
  int table[512];
  for (int i = 0; i < 512; ++i) table[i] = data[i];
  data[threadIdx.x] = table[data[threadIdx.x]];
}

__global__ void static_lds(float* data) {
  __shared__ float shared[64];
  shared[threadIdx.x] = data[threadIdx.x];
  __syncthreads();
  data[threadIdx.x] = shared[63 - threadIdx.x];
}

__global__ void __launch_bounds__(64) moderate(float* data) { hold<100>(data); }

__global__ void JRX_LAUNCH_BOUNDS(64, 2) two_waves(float* data) { hold<224>(data); }

__global__ void JRX_LAUNCH_BOUNDS(64, 4) four_waves(float* data) { hold<112>(data); }

__global__ void __launch_bounds__(64) greedy(float* data) { hold<300>(data); }

__global__ void __launch_bounds__(1024) spilling(float* data) { hold<300>(data); }
}
