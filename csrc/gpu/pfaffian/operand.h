// A skew matrix in global memory, and its balancing.
#pragma once

#include "gpu/det/results.h"
#include "gpu/wave/opaque.h"
#include "numeric/skew.h"
#include "numeric/skew_balance.h"
#include "plan/pfaffian.h"

namespace jrx::gpu {

// A block takes a fixed number of matrices, so a large batch may need several grids.
struct PfaffianArguments {
  PfaffianProblem problem;
  int64_t first_block = 0;

  JRX_DEVICE int64_t block() const { return first_block + blockIdx.x; }
};

template <class E>
struct SkewOperand {
  RowMajor<const E> rows;
  bool symmetrizes;

  // For i != j, at any range.
  JRX_DEVICE E operator()(int i, int j) const {
    const E own = rows(i)[j], other = rows(j)[i];
    return select(symmetrizes, skew_part<true>(own, other), select(i < j, own, -other));
  }

  JRX_LONG_DEVICE int exponent(int i, int j) const {
    if (i == j || i >= rows.pitch) return kExponentOfZero;
    return bounded_exponent((*this)(i, j));
  }
};

// The `Lines` of numeric/skew_balance.h for a group of lanes, to which the lines are dealt in turn.
// The group needs no barrier, and may go alone.
template <class E, int kLanes, int kSlots>
struct GroupLines {
  SkewOperand<E> a;

  JRX_DEVICE int order() const { return a.rows.pitch; }
  JRX_DEVICE static int sum(int x) { return group_reduce<kLanes, true>(x, Plus{}); }
  JRX_DEVICE static int largest(int x) { return group_reduce<kLanes, true>(x, Larger{}); }

  template <class Body>
  JRX_DEVICE static void for_slots(Body body) {
    JRX_UNROLL
    for (int slot = 0; slot < kSlots; ++slot) body(slot);
  }

  template <class Map, class Combine>
  JRX_DEVICE void reduce(const int* scales, int* out, int identity, Map map,
                         Combine combine) const {
    for_slots([&](int slot) JRX_LAMBDA { out[slot] = identity; });
    JRX_NO_UNROLL
    for (int j = 0; j < order(); ++j) {
      int of_column = 0;
      for_slots([&](int slot) JRX_LAMBDA {
        of_column = select(j >= slot * kLanes, scales[slot], of_column);
      });
      if constexpr (kLanes > 1) of_column = shuffle<kLanes, true>(of_column, j & (kLanes - 1));
      for_slots([&](int slot) JRX_LAMBDA {
        const int exponent = a.exponent(this_thread() % kLanes + slot * kLanes, j);
        out[slot] = combine(map(exponent - scales[slot] - of_column), out[slot]);
      });
    }
  }

  // Gives each slot its scale, and returns the exponent that the Pfaffian loses.
  JRX_DEVICE int balance(int (&scales)[kSlots]) const {
    int scratch[2][kSlots];
    return SkewBalance<RealOf<E>, GroupLines>(*this, scales, scratch[0], scratch[1]).find(true);
  }
};

template <class E>
JRX_DEVICE void store_pfaffian(const PfaffianProblem& problem, int64_t index,
                               const SkewPivots<E>& pivots, int taken, bool is_finite) {
  const Scale scale{is_finite ? Scale::kScaled : Scale::kNotFinite, false, taken};
  Results<E>(pivots.pfaffian(), scale).store_scalars(problem, index);
}

}  // namespace jrx::gpu
