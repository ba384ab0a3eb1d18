// C += A B through gpu/wave/matrix.h, for `count` row-major matrices of 16 x 16 each. Launch one
// block of 128 threads. For a single product its first wave is enough.
#include "gpu/wave/matrix.h"

namespace products {

using namespace jrx::gpu;

constexpr int kThreads = 128;

template <class T>
JRX_DEVICE void multiply(const T* a, const T* b, SumOf<T>* c, int count) {
  with_matrix_cores<T>([&](auto cores) {
    using Cores = decltype(cores);
    const int lane = threadIdx.x % Cores::kLanes;
    for (int m = threadIdx.x / Cores::kLanes; m < count; m += kThreads / Cores::kLanes) {
      const auto at = [&](Place place) { return 256 * m + 16 * place.row + place.column; };
      typename Cores::Sum sums[Cores::kSums];
      for (int e = 0; e < Cores::kSums; ++e) sums[e] = c[at(Cores::sum(lane, e))];
      for (int k = 0; k < 16; k += Cores::kDepth) {
        T left[Cores::kLeft], right[Cores::kRight];
        for (int e = 0; e < Cores::kLeft; ++e) left[e] = a[at(Cores::left(lane, e)) + k];
        for (int e = 0; e < Cores::kRight; ++e) right[e] = b[at(Cores::right(lane, e)) + 16 * k];
        Cores::multiply_add(left, right, sums);
      }
      for (int e = 0; e < Cores::kSums; ++e) c[at(Cores::sum(lane, e))] = sums[e];
    }
  });
}

#define PRODUCT(name, T)                                               \
  extern "C" __global__ void __launch_bounds__(kThreads)               \
      product_##name(const T* a, const T* b, SumOf<T>* c, int count) { \
    multiply(a, b, c, count);                                          \
  }

PRODUCT(float16, jrx::Half)
PRODUCT(bfloat16, jrx::Bfloat)
PRODUCT(float32, float)
PRODUCT(float64, double)

}  // namespace products
