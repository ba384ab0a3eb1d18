// The kernels find only the upper factor U of a Hermitian matrix. Its transpose is Hermitian too,
// and the upper factor of that is the transpose of L.
#pragma once

#include "cpu/simd.h"
#include "numeric/small_solves.h"
#include "plan/solve.h"

namespace jrx::cpu::JRX_ISA {

struct Orientation {
  JRX_INLINE explicit Orientation(const SolveProblem& problem)
      : averages(problem.hermitian == Hermitian::kMean),
        transposes_result(!problem.upper),
        transposes_operand(averages ? transposes_result
                                    : problem.hermitian == Hermitian::kFromLower) {}

  // An entry of U as it is stored.
  template <class E>
  JRX_INLINE E finished(E entry, MaskOf<E> definite) const {
    if (transposes_operand != transposes_result) entry = conjugate(entry);
    return select(definite, entry, filled<E>(not_a_number<RealOf<E>>()));
  }

  bool averages, transposes_result, transposes_operand;
};

// Calls visit(i, j) for i <= j.
template <int N, class Visit>
JRX_INLINE void for_upper_entries(const Visit& visit) {
  JRX_UNROLL
  for (int i = 0; i < N; ++i) {
    JRX_UNROLL
    for (int j = 0; j < N; ++j) {
      if (i <= j) visit(i, j);
    }
  }
}

}  // namespace jrx::cpu::JRX_ISA
