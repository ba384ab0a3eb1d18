// An elimination hands each pivot to its `Pivots`, which says how to divide by it. That is either a
// `Determinant`, whose factors have the pivots' reciprocals on the diagonal, or this.
#pragma once

#include "cpu/simd.h"
#include "numeric/small_solves.h"

namespace jrx::cpu::JRX_ISA {

template <class E>
struct LapackPivots {
  struct Pivot {
    E scale;

    JRX_INLINE E divide(E x) const { return x * scale; }
  };

  JRX_INLINE Pivot absorb(E pivot, bool) const { return {multiplier_scale(pivot)}; }
  JRX_INLINE void negate_if(MaskOf<E>) const {}
};

template <class Pivots>
constexpr bool kFollowsLapack = false;

template <class E>
constexpr bool kFollowsLapack<LapackPivots<E>> = true;

}  // namespace jrx::cpu::JRX_ISA
