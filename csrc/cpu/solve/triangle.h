// Solves with a triangle of a stored matrix, whose entries are vectors or scalars.
#pragma once

#include "cpu/factor/substitution.h"
#include "numeric/small_solves.h"
#include "plan/solve.h"

namespace jrx::cpu::JRX_ISA {

constexpr Triangle kUpper{}, kUnitLower{true, false, false, true},
    kAdjointOfUpper{true, true, true};

// Calls swap(i, other) for each of an LU's exchanges, if there are any.
template <class Swap>
JRX_INLINE void for_exchanges(const int32_t* exchanges, int n, bool in_reverse, const Swap& swap) {
  for (int step = 0; exchanges && step < n; ++step) {
    const int i = in_reverse ? n - 1 - step : step, other = exchanges[i];
    if (other >= 0 && other < n) swap(i, other);
  }
}

// `Stored` is E for a matrix a lane, or E's scalar type for one matrix that all lanes share.
template <class E, class Stored>
class TriangleSolver {
  using V = RealOf<E>;
  static constexpr int kStep = std::is_same_v<Stored, E> ? 1 : kParts<E>;

  // Any triangle is a lower one, by the choice of its first entry and its strides.
  struct Factors {
    const Stored* corner;
    int64_t down, across;
    const E* reciprocals;
    ScalarOf<E> sign;  // -0 to conjugate

    JRX_INLINE E operator()(int i, int k) const {
      const Stored* const entry = corner + i * down + k * across;
      E value;
      if constexpr (kStep == 2) {
        value = {V(entry[0]), V(entry[1])};
      } else {
        value = E(*entry);
      }
      if constexpr (kIsComplex<E>) value.im = V::from_bits(value.im.bits() ^ V(sign).bits());
      return value;
    }
    JRX_INLINE E reciprocal(int k) const { return reciprocals[k]; }
  };

 public:
  static constexpr int kStrip = Substitution<E, Factors>::kStrip;

  TriangleSolver() = default;

  // `reciprocals` are those of the diagonal, in the order of the substitution.
  JRX_INLINE TriangleSolver(const Stored* matrix, int n, int64_t pitch, Triangle triangle,
                            const E* reciprocals)
      : n_(n), lower_(triangle.lower), unit_(triangle.unit) {
    const int64_t step = lower_ ? kStep : -kStep, line = step * pitch;
    factors_ = {lower_ ? matrix : matrix + (n - 1) * (pitch + 1) * kStep,
                triangle.transposed ? step : line, triangle.transposed ? line : step, reciprocals,
                ScalarOf<E>(triangle.conjugated ? -0.0 : 0.0)};
  }

  // The same, and works out the n reciprocals.
  JRX_INLINE static TriangleSolver inverting(const Stored* matrix, int n, int64_t pitch,
                                             Triangle triangle, E* reciprocals) {
    const TriangleSolver solver(matrix, n, pitch, triangle, reciprocals);
    for (int k = 0; k < n && !triangle.unit; ++k)
      reciprocals[k] = reciprocal(solver.factors_(k, k));
    return solver;
  }

  // Replaces right-hand sides, `width` vectors across, by their solutions.
  JRX_INLINE void solve(E* sides, int64_t pitch, int width) const {
    const Substitution<E, Factors> substitution(factors_, n_, unit_);
    if (!lower_) sides += (n_ - 1) * pitch;
    for (int j = 0; j < width; j += kStrip) {
      substitution.forward(sides + j, lower_ ? pitch : -pitch, width - j);
    }
  }

 private:
  Factors factors_;
  int n_;
  bool lower_, unit_;
};

}  // namespace jrx::cpu::JRX_ISA
