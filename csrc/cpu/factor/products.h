// The matrix product that does most of the work of a blocked factorisation.
#pragma once

#include "cpu/simd.h"

namespace jrx::cpu::JRX_ISA {

// The register tile. Its rows divide a vector's lanes, so their multipliers lie side by side.
template <class E>
constexpr int kProductRows = kLanes<E> == 2 || (kIsComplex<E> && kVectorRegisters == 16) ? 2 : 4;
template <class E>
constexpr int kProductPacks = kIsComplex<E>            ? 2
                              : kVectorRegisters == 32 ? 4
                                                       : 3;

// target[i][j] -= sum over m of scalar(i, m) * source[m][j], for kRows lines of kPacks vectors.
template <int kRows, int kPacks, class E, class Scalar>
JRX_INLINE void subtract_products(E* target, const E* source, int64_t pitch, int depth,
                                  const Scalar& scalar) {
  E sums[kRows][kPacks];
  JRX_UNROLL
  for (int i = 0; i < kRows; ++i) {
    JRX_UNROLL
    for (int j = 0; j < kPacks; ++j) sums[i][j] = target[i * pitch + j];
  }
  for (int m = 0; m < depth; ++m, source += pitch) {
    JRX_UNROLL
    for (int i = 0; i < kRows; ++i) {
      const E factor = scalar(i, m);
      JRX_UNROLL
      for (int j = 0; j < kPacks; ++j) sums[i][j] = subtract_product(sums[i][j], factor, source[j]);
    }
  }
  JRX_UNROLL
  for (int i = 0; i < kRows; ++i) {
    JRX_UNROLL
    for (int j = 0; j < kPacks; ++j) target[i * pitch + j] = sums[i][j];
  }
}

}  // namespace jrx::cpu::JRX_ISA
