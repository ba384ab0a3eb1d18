// Symmetric scaling of a skew matrix by powers of two: entry (i, j) is divided by 2^(s[i] + s[j]).
// It works on exponents alone, so nothing overflows and subnormal entries count.
//
// The mean of the scales that even out the rows and then the columns gives each line a largest
// entry near one. Without a diagonal that is not enough. A few indices, the hubs, may hold the
// only large entries of many lines, the leaves. No term of the Pfaffian is then made of large
// entries alone, and the elimination swamps those that matter. So the leaves are scaled up and the
// hubs down until another entry is large too. That is a dual step of the Hungarian method, with a
// guess for its set of leaves.
#pragma once

#include "numeric/balance.h"

namespace jrx {

// `Lines` has a matrix's exponents, and each of its slots holds the numbers of one line or more:
//
//   int order();
//   void for_slots(body);   calls body(slot)
//   Whole sum(Whole), largest(Whole);   over all that share the matrix
//   void reduce(const Whole* s, Whole* out, Whole identity, map, combine);
//
// The last combines map(exponent(i, j) - s[i] - s[j]) over j into out[i]. It may count an entry of
// the diagonal, and a line past the matrix, as zeros.
template <class R, class Lines>
class SkewBalance {
  using Whole = WholeOf<R>;
  using Mask = MaskOf<R>;

 public:
  // Each array has an element for each slot.
  JRX_INLINE SkewBalance(Lines lines, Whole* scales, Whole* first_scratch, Whole* second_scratch)
      : lines_(lines), scales_(scales), found_(first_scratch), trial_(second_scratch) {}

  // Fills in the scales, which are zero unless `wanted`, and returns their sum. That is what they
  // take out of the Pfaffian.
  JRX_INLINE Whole find(Mask wanted) {
    lines_.for_slots([&](int i) { scales_[i] = Whole(0); });
    if (any(wanted)) even_out(wanted);
    JRX_NO_UNROLL
    for (int round = 0; round < kMostLifts; ++round) {
      if (!any(wanted)) break;
      wanted = lift_leaves(wanted);
    }
    Whole total(0);
    lines_.for_slots([&](int i) { total = total + scales_[i]; });
    return lines_.sum(total);
  }

 private:
  // Each lift joins the leaves to one more index. Few matrices gain from more than two.
  static constexpr int kMostLifts = 4;
  // An entry within this many bits of one is large.
  static constexpr int kLarge = 1;
  // No entry that is not zero has a scaled exponent as low as this, and zero's is far lower.
  static constexpr int kNone = 2 * kExponentFloor;

  JRX_INLINE static Whole half(Whole x) {
    if constexpr (std::is_integral_v<Whole>) {
      return x >> 1;
    } else {
      return nearest_integer(x * Whole(0.5) - Whole(0.25));
    }
  }

  JRX_INLINE static Whole one_if(Mask holds) { return select(holds, Whole(1), Whole(0)); }

  JRX_INLINE void find_largest(const Whole* scales) {
    lines_.reduce(
        scales, found_, Whole(kExponentOfZero), [](Whole exponent) { return exponent; },
        [](Whole a, Whole b) { return larger(a, b); });
  }

  JRX_INLINE void even_out(Mask wanted) {
    JRX_NO_UNROLL
    for (int pass = 0; pass < 2; ++pass) {
      find_largest(scales_);
      lines_.for_slots([&](int i) {
        const Whole step = pass == 0 ? found_[i] : half(found_[i]);
        scales_[i] = scales_[i] + select(wanted && found_[i] > Whole(kNone), step, Whole(0));
      });
    }
  }

  // Returns which matrices had leaves to lift. A leaf has fewer large entries than the mean.
  JRX_INLINE Mask lift_leaves(Mask wanted) {
    const Whole zero(0), n(lines_.order()), out_of_reach(-4 * kNone);
    lines_.reduce(
        scales_, found_, zero, [](Whole exponent) { return one_if(exponent >= Whole(-kLarge)); },
        [](Whole a, Whole b) { return a + b; });
    Whole large = zero;
    lines_.for_slots([&](int i) { large = large + found_[i]; });
    large = lines_.sum(large);
    lines_.for_slots([&](int i) {
      const Mask is_leaf = found_[i] > zero && found_[i] * n < large;
      trial_[i] = scales_[i] + select(is_leaf, zero, out_of_reach);
    });

    // Each line's largest entry with a leaf bounds the lift, unless the line is a hub.
    find_largest(trial_);
    Whole surplus = zero, bound(kNone);
    lines_.for_slots([&](int i) {
      const Whole top = found_[i] + trial_[i] - scales_[i];
      const Mask is_leaf = trial_[i] == scales_[i], is_hub = !is_leaf && top >= Whole(-kLarge);
      bound = larger(select(is_leaf, -half(-top), select(is_hub, bound, top)), bound);
      surplus = surplus + (trial_[i] = one_if(is_leaf) - one_if(is_hub));
    });
    surplus = lines_.sum(surplus);
    bound = lines_.largest(bound);
    wanted = wanted && surplus > zero && bound > Whole(kNone) && bound < zero;
    const Whole step = select(wanted, bound, zero);
    lines_.for_slots([&](int i) { scales_[i] = scales_[i] + trial_[i] * step; });
    return wanted;
  }

  Lines lines_;
  Whole *scales_, *found_, *trial_;
};

// The exponent that `Lines` has of an entry. One that is not finite counts as huge.
template <class E>
JRX_INLINE WholeOf<E> bounded_exponent(E x) {
  return smaller(entry_exponent(x), WholeOf<E>(-kExponentFloor));
}

}  // namespace jrx
