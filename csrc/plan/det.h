// One call of the determinant family, as every back end receives it.
#pragma once

#include <cstdint>

#include "plan/type_tag.h"

namespace jrx {

enum class Dtype { kF32, kF64, kC64, kC128 };

constexpr bool is_complex(Dtype dtype) { return dtype == Dtype::kC64 || dtype == Dtype::kC128; }

constexpr int size_of(Dtype dtype) {
  return dtype == Dtype::kF32 ? 4 : dtype == Dtype::kC128 ? 16 : 8;
}

template <class R>
struct Complex;

// Calls visit(TypeTag<E>{}) with the element type that `dtype` names.
template <class Visit>
auto visit_dtype(Dtype dtype, const Visit& visit) {
  if (dtype == Dtype::kF32) return visit(TypeTag<float>{});
  if (dtype == Dtype::kF64) return visit(TypeTag<double>{});
  if (dtype == Dtype::kC64) return visit(TypeTag<Complex<float>>{});
  return visit(TypeTag<Complex<double>>{});
}

// Keeps every offset within one matrix, padding included, below 2^31 elements.
constexpr int kMaxOrder = 1 << 15;

// Buffers are dense, row-major and aligned to their element. A null result is not wanted.
struct DetProblem {
  Dtype dtype = Dtype::kF32;
  int64_t batch = 0;
  int n = 0;  // 1 to kMaxOrder
  const void* matrices = nullptr;
  void* sign = nullptr;
  void* logabsdet = nullptr;  // real, also for complex matrices
  void* det = nullptr;
  void* inverse = nullptr;
  bool transposed = false;  // store each inverse transposed, as gradients need it
  bool cofactors = false;   // on a CPU, store those in place of the transposed inverse
  // On a CPU, for `det` alone at n = 2 or 3: the operand is [groups, n, n, interleaved].
  int64_t interleaved = 1;
};

}  // namespace jrx
