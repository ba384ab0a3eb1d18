// Small skew matrices: one a lane, in a tile that stays in cache.
//
// The tile has the upper triangle packed by columns, a spare entry for the diagonal, and the lower
// triangle packed by rows. That last part also holds the exponents of a balancing.
#pragma once

#include <optional>

#include "cpu/factor/batch.h"
#include "cpu/factor/lane_layout.h"
#include "cpu/pfaffian/lane_steps.h"
#include "numeric/skew_balance.h"
#include "numeric/small_skew.h"
#include "plan/pfaffian.h"

namespace jrx::cpu::JRX_ISA {

// The `Lines` of numeric/skew_balance.h, with a slot for each line.
template <class V>
struct LaneLines {
  const V* exponents;
  int n;

  JRX_INLINE int order() const { return n; }
  JRX_INLINE static V sum(V x) { return x; }
  JRX_INLINE static V largest(V x) { return x; }

  template <class Body>
  JRX_INLINE void for_slots(const Body& body) const {
    for (int i = 0; i < n; ++i) body(i);
  }

  template <class Map, class Combine>
  __attribute__((noinline)) void reduce(const V* scales, V* out, V identity, Map map,
                                        Combine combine) const {
    const V* exponent = exponents;
    for (int j = 0, end = n; j < end; ++j) {
      const V scale = scales[j];
      V own = identity;
      for (int i = 0; i < j; ++i) {
        const V term = map(*exponent++ - scales[i] - scale);
        out[i] = combine(term, out[i]);
        own = combine(term, own);
      }
      out[j] = own;
    }
  }
};

// Gives cofactors their scale, and keeps those that become subnormal.
template <class E>
void shift_cofactors(E* cofactors, int count, RealOf<E> exponent) {
  with_underflow(Underflow::kGradual, [=] {
    const RealOf<E> own = exponent;  // which no store can change
    for (E *x = cofactors, *const end = x + count; x < end; ++x) *x = shifted(*x, own);
  });
}

template <class E>
class SkewLaneKernel {
  using T = ScalarOf<E>;
  using V = RealOf<E>;
  using Mask = MaskOf<E>;
  using Layout = LaneLayout<E>;

 public:
  static void run(const PfaffianProblem& problem, const Pool& pool) {
    for_tiles<E>(problem, pool, scratch_bytes(problem.n), SkewLaneKernel(problem));
  }

  static constexpr size_t scratch_bytes(int n) { return sizeof(E) * (n * (n - 1) + 1); }

  explicit SkewLaneKernel(const PfaffianProblem& problem)
      : n_(problem.n),
        entries_(packed_place(0, n_)),
        symmetrizes_(problem.skew_symmetrize),
        kind_(bordered_of(problem)),
        steps_(n_, kind_),
        whole_(n_, n_, [&](int i, int j) { return place(i, j, true); }) {
    if (!symmetrizes_) upper_.emplace(n_, n_, [&](int i, int j) { return place(i, j, i < j); });
  }

  __attribute__((noinline)) Determinant<E> operator()(const T* matrices, T* results,
                                                      void* scratch) const {
    E* const a = static_cast<E*>(scratch);
    V scales[kMaxSkewLaneOrder], sources[kMaxSkewLaneOrder / 2], taken(0);
    (upper_ ? *upper_ : whole_).load(matrices, a);
    const RangeCheck<V> check = fold(a);
    Mask uneven = !(n_ <= 4 ? is_plain_without_pivots(a) : check.is_plain());
    SkewPivots<E> pivots;
    for (;;) {
      if (any(uneven)) {
        reload(matrices, a, uneven);
        with_underflow(Underflow::kGradual, [&] {
          fold_any_range(a, uneven);
          taken = balance(a, uneven, scales);
        });
      }
      pivots = eliminate(a, sources, matrices, results);
      const Mask missed = pivots.has_tiny_pivot() && !uneven;
      if (!any(missed)) break;
      uneven = uneven || missed;
    }

    if (results) {
      const V exponent = n_ == 4 ? V(0) : steps_.border(a, sources, pivots);
      const bool has_cofactors = kind_ == Bordered::kCofactors;
      if (any(uneven)) {
        const V common = has_cofactors ? exponent + taken : exponent;
        with_underflow(Underflow::kGradual, [&] { rescale(a, scales, common); });
      } else if (has_cofactors) {
        shift_cofactors(a, entries_, exponent);
      }
      unfold(a);
      whole_.store(a, results);
    }
    Determinant<E> pfaffian = pivots.pfaffian();
    pfaffian.restore(taken, taken == taken);
    return pfaffian;
  }

 private:
  JRX_INLINE typename Layout::Place place(int i, int j, bool needed) const {
    return {i < j ? packed_place(i, j) : entries_ + (i > j ? 1 + packed_place(j, i) : 0), needed};
  }

  // Leaves the skew part in the upper triangle, and looks at the norms of its lines.
  JRX_INLINE RangeCheck<V> fold(E* a) const {
    V norms[kMaxSkewLaneOrder];
    const int lower = entries_ + 1;
    const bool symmetrizes = symmetrizes_;
    for (int j = 0, n = n_; j < n; ++j) {
      V own(0);
      for (int i = 0; i < j; ++i, ++a) {
        if (symmetrizes) *a = skew_part<false>(*a, a[lower]);
        const V size = magnitude(*a);
        norms[i] = norms[i] + size;
        own = own + size;
      }
      norms[j] = own;
    }
    RangeCheck<V> check;
    for (int i = 0; i < n_; ++i) check.add_row(norms[i]);
    return check;
  }

  // The register kernel's own test, so that a matrix fares alike in both.
  JRX_INLINE Mask is_plain_without_pivots(const E* a) const {
    SmallSkew<E, 4> small;
    for (int at = 0; at < small.kEntries; ++at) small.entries[at] = at < entries_ ? a[at] : E(0);
    return is_plain(small);
  }

  // Folds only the plain matrices, which get the same bits as without the others.
  void reload(const T* matrices, E* a, Mask uneven) const {
    (upper_ ? *upper_ : whole_).load(matrices, a);
    for (int at = 0; at < entries_ && symmetrizes_; ++at) {
      assign_if(!uneven, a[at], skew_part<false>(a[at], a[entries_ + 1 + at]));
    }
  }

  // Folds the others with their subnormal and huge entries, which a balancing may bring into play.
  // A matrix that is not finite becomes NaN.
  void fold_any_range(E* a, Mask uneven) const {
    Mask lost{};
    for (int at = 0; at < entries_; ++at) {
      if (symmetrizes_) assign_if(uneven, a[at], skew_part<true>(a[at], a[entries_ + 1 + at]));
      lost = lost || !is_finite(a[at]);
    }
    for (int at = 0; at < entries_; ++at) assign_if(lost, a[at], filled<E>(not_a_number<V>()));
  }

  V balance(E* a, Mask wanted, V* scales) const {
    V *const exponents = reinterpret_cast<V*>(a + entries_ + 1), scratch[2][kMaxSkewLaneOrder];
    for (int at = 0; at < entries_; ++at) exponents[at] = bounded_exponent(a[at]);
    const V taken =
        SkewBalance<V, LaneLines<V>>({exponents, n_}, scales, scratch[0], scratch[1]).find(wanted);
    rescale(a, scales, V(0));
    return taken;
  }

  // Multiplies entry (i, j) by 2^(common - scales[i] - scales[j]).
  __attribute__((noinline)) void rescale(E* a, const V* scales, V common) const {
    for (int j = 0, n = n_; j < n; ++j) {
      const V of_column = common - scales[j];
      for (int i = 0; i < j; ++i, ++a) *a = shifted(*a, of_column - scales[i]);
    }
  }

  JRX_INLINE SkewPivots<E> eliminate(E* a, V* sources, const T* matrices, T* results) const {
    if (n_ == 4) return expand_order_four<true>(a, kind_);
    return steps_.eliminate(a, sources, {matrices, n_, results});
  }

  JRX_INLINE void unfold(E* a) const {
    const int count = entries_;
    for (int at = 0; at < count; ++at) a[count + 1 + at] = -a[at];
    a[count] = E(0);
  }

  int n_, entries_;
  bool symmetrizes_;
  Bordered kind_;
  SkewLaneSteps<E> steps_;
  Layout whole_;
  std::optional<Layout> upper_;
};

}  // namespace jrx::cpu::JRX_ISA
