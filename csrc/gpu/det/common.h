// What the determinant kernels share.
#pragma once

#include "gpu/runtime/grids.h"
#include "numeric/determinant.h"
#include "numeric/range.h"
#include "plan/det.h"
#include "plan/det_lds.h"

namespace jrx::gpu {

constexpr int max_register_order(int element_bytes) {
  int n = 8;
  while (n * n * element_bytes > kRegisterBytes) --n;
  return n;
}

Status launch_det_registers(const DetProblem& problem, const Limits& limits, void* stream);
Status launch_det_rows(const DetProblem& problem, const Limits& limits, void* stream);
Status launch_det_lds(const DetProblem& problem, const Limits& limits, void* stream);

// A kernel of narrow elements has vector registers to spare, and no scalar ones.
template <class E>
JRX_DEVICE DetProblem with_results_in_lanes(DetProblem problem) {
  if constexpr (sizeof(RealOf<E>) == 4) {
    problem.sign = pinned_vector(problem.sign);
    problem.logabsdet = pinned_vector(problem.logabsdet);
    problem.det = pinned_vector(problem.det);
  }
  return problem;
}

template <class E>
JRX_DEVICE void store_results(const Determinant<E>& det, const DetProblem& problem, int64_t index) {
  E* const sign = static_cast<E*>(pinned_vector(problem.sign));
  RealOf<E>* const logabsdet = static_cast<RealOf<E>*>(pinned_vector(problem.logabsdet));
  if (sign || logabsdet) {
    const auto result = det.signed_log();
    if (sign) sign[index] = result.sign;
    if (logabsdet) logabsdet[index] = result.logabsdet;
  }
  if (E* const value = static_cast<E*>(pinned_vector(problem.det))) value[index] = det.value();
}

// A row's bid to be the pivot row. Its index rides in the lowest bits of its entry's size, so
// one integer maximum finds both. The first of near-equal entries wins, and every bid is positive.
template <int kRows>
struct PivotBid {
  template <class R>
  JRX_DEVICE static int of(R size, int row) {
    const auto bits = bit_cast<typename Format<R>::Bits>(size);
    const int leading = static_cast<int>(bits >> (8 * sizeof(bits) - 32)) & 0x7fffffff;
    return (leading | (2 * kRows - 1)) - row;
  }

  JRX_DEVICE static int row(int bid) { return ~bid & (kRows - 1); }
};

template <class E>
struct LdsMatrix {
  E* entries;
  int n;
  int pitch;

  JRX_DEVICE int order() const { return n; }
  JRX_DEVICE E& operator()(int i, int j) const { return entries[i * pitch + j]; }
};

}  // namespace jrx::gpu
