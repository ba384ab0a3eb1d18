// The smallest skew matrices: one a lane, in straight-line code. A tile with a matrix that needs
// balancing goes to the lane kernel.
#pragma once

#include "cpu/factor/small_tile.h"
#include "cpu/pfaffian/lanes.h"
#include "numeric/small_skew.h"

namespace jrx::cpu::JRX_ISA {

template <class E, int N, bool kBorder>
class SkewRegisterKernel {
  using T = ScalarOf<E>;
  using Tile = SmallTile<E, N>;
  using Lanes = SkewLaneKernel<E>;

 public:
  static void run(const PfaffianProblem& problem, const Pool& pool) {
    const Lanes lanes(problem);
    const SkewRegisterKernel kernel(lanes, problem.skew_symmetrize, bordered_of(problem));
    for_tiles<E>(problem, pool, Lanes::scratch_bytes(N), kernel);
  }

  JRX_INLINE Determinant<E> operator()(const T* matrices, T* results, void* scratch) const {
    Tile::prefetch(matrices);
    if (kBorder) Tile::template prefetch<true>(results);
    SmallMatrix<E, N> whole;
    Tile::load(matrices, whole.entries);
    SmallSkew<E, N> a;
    a.for_entries([&](int i, int j) JRX_LAMBDA {
      a(i, j) = symmetrizes_ ? skew_part<false>(whole(i, j), whole(j, i)) : whole(i, j);
    });
    if (__builtin_expect(any(!is_plain(a)), false)) return lanes_(matrices, results, scratch);

    RealOf<E> exponent;
    const SkewPivots<E> pivots = eliminate<kBorder>(a, kind_, exponent);
    if (__builtin_expect(any(pivots.has_tiny_pivot()), false)) {
      return lanes_(matrices, results, scratch);
    }
    if constexpr (kBorder) {
      if (N == 2 && kind_ == Bordered::kCofactors) a(0, 1) = shifted(a(0, 1), exponent);
      if (N > 4 && kind_ == Bordered::kCofactors) {
        SmallSkew<E, N> copy = a;  // so that `a` itself stays in registers
        shift_cofactors(copy.entries, copy.kEntries, exponent);
        a = copy;
      }
      whole.for_lines([&](int i) JRX_LAMBDA { whole(i, i) = E(0); });
      a.for_entries([&](int i, int j) JRX_LAMBDA { whole(j, i) = -(whole(i, j) = a(i, j)); });
      Tile::store(whole.entries, results);
    }
    return pivots.pfaffian();
  }

 private:
  SkewRegisterKernel(const Lanes& lanes, bool symmetrizes, Bordered kind)
      : lanes_(lanes), symmetrizes_(symmetrizes), kind_(kind) {}

  const Lanes& lanes_;
  bool symmetrizes_;
  Bordered kind_;
};

}  // namespace jrx::cpu::JRX_ISA
