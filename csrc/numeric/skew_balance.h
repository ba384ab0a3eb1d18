// Symmetric scaling of a skew matrix by powers of two: entry (i, j) is divided by 2^(s[i] + s[j]).
// It works on exponents alone, so nothing overflows and subnormal entries count.
//
// The mean of the scales that even out the rows and then the columns gives each line a largest
// entry near one. Without a diagonal that is not enough. A few indices, the hubs, may hold the
// only large entries of many lines, the leaves. No term of the Pfaffian is then made of large
// entries alone, and the elimination swamps those that matter. So the leaves are scaled up and the
// hubs down until another entry is large too. That is a dual step of the Hungarian method, with a
// guess for its set of leaves.
//
// A few lifts cannot undo wide scales in a sparse matrix. That gets a second try, from the scales
// that fit its exponents best by least squares. Twice the sum of the scales bounds log2 |det|, and
// the try with the tighter bound counts.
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
    Whole total(0);
    JRX_NO_UNROLL
    for (int turn = 0; turn < 3; ++turn) {  // the last repeats the first, where that was better
      if (!any(wanted)) break;
      lines_.for_slots([&](int i) { scales_[i] = select(wanted, Whole(0), scales_[i]); });
      if (turn == 1) fit(wanted);
      even_out(wanted);
      Mask lifted = wanted;
      JRX_NO_UNROLL
      for (int round = 0; round < kMostLifts; ++round) {
        if (!any(lifted = lift_leaves(lifted))) break;
      }
      const Whole before = total;
      total = sum_of(scales_);
      wanted = wanted && (turn == 0 ? is_sparse_and_wide() : total > before);
    }
    return total;
  }

 private:
  // A matrix counts as sparse if most entries are kSmall bits under one, and as wide if its scales
  // differ by kWide bits.
  static constexpr int kSmall = 3, kWide = 8;
  static constexpr int kMostFits = 32;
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

  JRX_INLINE Whole sum_of(const Whole* values) const {
    Whole total(0);
    lines_.for_slots([&](int i) { total = total + values[i]; });
    return lines_.sum(total);
  }

  // For each line, of the entries with this exponent or more: their number, or with `kOfExponents`
  // the sum of their exponents.
  template <bool kOfExponents = false>
  JRX_INLINE void tally(int least, Whole* out) {
    const auto term = [least](Whole exponent) {
      return select(exponent >= Whole(least), kOfExponents ? exponent : Whole(1), Whole(0));
    };
    lines_.reduce(scales_, out, Whole(0), term, [](Whole a, Whole b) { return a + b; });
  }

  JRX_INLINE Mask is_sparse_and_wide() {
    tally(-kSmall, found_);
    Whole above(kNone), below(kNone);
    lines_.for_slots([&](int i) {
      const Mask counts = found_[i] > Whole(0);
      above = larger(select(counts, scales_[i], above), above);
      below = larger(select(counts, -scales_[i], below), below);
    });
    const Whole n(lines_.order()), spread = lines_.largest(above) + lines_.largest(below);
    const Mask is_sparse = sum_of(found_) < half(n) * n;
    return is_sparse && spread > Whole(kWide);
  }

  // Jacobi's iteration, damped since both ends of an entry move.
  JRX_INLINE void fit(Mask wanted) {
    tally(kNone, trial_);
    JRX_NO_UNROLL
    for (int round = 0; round < kMostFits; ++round) {
      tally<true>(kNone, found_);
      Whole most(0);
      lines_.for_slots([&](int i) {
        const R mean = R(found_[i]) / R(larger(trial_[i], Whole(1)));
        const Whole step = select(wanted, Whole(nearest_integer(mean * R(0.75))), Whole(0));
        scales_[i] = scales_[i] + step;
        most = larger(larger(step, -step), most);
      });
      if (!any(wanted = lines_.largest(most) > Whole(0))) break;
    }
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
    tally(-kLarge, found_);
    const Whole large = sum_of(found_);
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
