// Loops that the convolutions' gates must tell apart. For CDNA.
#include "gpu/wave/matrix_instructions.h"

using namespace jrx::gpu;

// Each value that the inner loop loads serves kUses sums.
template <int kUses>
JRX_DEVICE void sum_rows(float* data, int n) {
  float sums[32] = {};
  JRX_NO_UNROLL
  for (int row = 0; row < n; ++row) {
    JRX_NO_UNROLL
    for (int k = 0; k < data[row]; ++k) {
      JRX_UNROLL
      for (int i = 0; i < 32; ++i) {
        sums[i] = std::fma(data[(i / kUses * n + k) * n + threadIdx.x], sums[i], 1.0f + i);
      }
    }
    JRX_UNROLL
    for (int i = 0; i < 512; ++i) sums[i % 32] = std::fma(sums[i % 32], sums[i % 32], 2.0f);
  }
  JRX_UNROLL
  for (int i = 0; i < 32; ++i) data[64 * i + threadIdx.x] = sums[i];
}

JRX_DEVICE void multiply(const float* operands, float* out, int n) {
  float sums[4] = {};
  JRX_NO_UNROLL
  for (int k = 0; k < n; ++k) {
    const float* const own = operands + 64 * k + threadIdx.x;
    matrix_instruction<CoreFamily::kCdna>(own, own, sums);
  }
  out[threadIdx.x] = sums[0];
}

extern "C" {

__global__ void reusing(float* data, int n) { sum_rows<32>(data, n); }

__global__ void reloading(float* data, int n) { sum_rows<1>(data, n); }

__global__ void waiting(const float* in, float* out, int n) { multiply(in, out, n); }

__global__ void from_lds(float* out, int n) {
  multiply(reinterpret_cast<const float*>(dynamic_lds()), out, n);
}
}
