// The arithmetic of the skew elimination, which every kernel for Pfaffians shares.
//
// A step takes the last two indices, k and k + 1. It first exchanges k with the index of the
// largest entry in the last column, which is Parlett and Reid's pivot. With d = a(k, k + 1), v as
// column k and t as column k + 1 over d,
//
//   S = A + t v^T - v t^T     on the leading k indices, and     pf A = d pf S.
//
// Bordering retraces the steps. From the inverse X of S it makes that of A:
//
//   [ X   -X t   X v / d             ]
//   [      0     (v^T X t - 1) / d   ]     and the rest by antisymmetry.
//   [            0                   ]
//
// That leaves residuals as small as LU's. Times pf A it has no division, and |t| <= 1. So the same
// recurrence gives the gradient of the Pfaffian at any rank.
#pragma once

#include "numeric/determinant.h"

namespace jrx {

// The place of entry (i, j), for i < j, in an upper triangle that is packed by columns. It does not
// depend on the order, so the steps work on ever shorter beginnings of one array.
JRX_INLINE constexpr int packed_place(int i, int j) { return j * (j - 1) / 2 + i; }

// (upper - lower) / 2. With kAnyRange it does not overflow.
template <bool kAnyRange, class E>
JRX_INLINE E skew_part(E upper, E lower) {
  if constexpr (kIsComplex<E>) {
    return {skew_part<kAnyRange>(upper.re, lower.re), skew_part<kAnyRange>(upper.im, lower.im)};
  } else {
    const E half(ScalarOf<E>(0.5)), part = (upper - lower) * half;
    return kAnyRange ? select(is_finite(part), part, upper * half - lower * half) : part;
  }
}

// The steps so far.
template <class E>
class SkewPivots {
  using R = RealOf<E>;

 public:
  static constexpr ScalarOf<E> kTiny = 1 / FormatOf<E>::kSafe / FormatOf<E>::kSafe;

  // Every number over a zero pivot is zero, so the elimination goes on.
  JRX_INLINE Pivot<E> absorb(E d) {
    const MaskOf<E> zero = magnitude(d) < R(FormatOf<E>::kMinNormal);
    smallest_ = smaller(magnitude(d), smallest_);
    const E reciprocal = product_.absorb(d).reciprocal;
    return {select(zero, E(1), d), select(zero, E(0), reciprocal)};
  }

  JRX_INLINE void negate_if(MaskOf<E> odd) { sign_ = pinned_vector(select(odd, -sign_, sign_)); }

  // Even rows can hide a block whose scale is near the end of the range. A matrix with such a pivot
  // must be balanced, whatever its norms.
  JRX_INLINE MaskOf<E> has_tiny_pivot() const { return smallest_ < R(kTiny); }

  JRX_INLINE MaskOf<E> is_singular() const { return product_.is_singular(); }

  // Of the exchanges.
  JRX_INLINE R sign() const { return sign_; }

  JRX_INLINE Determinant<E> pfaffian() const {
    Determinant<E> product = product_;
    product.negate_if(sign_ < R(0));
    return product;
  }

 private:
  Determinant<E> product_;
  R sign_{1}, smallest_{1};
};

// Which matrix the bordering makes. At a singular matrix the first is NaN and the second zero.
enum class Bordered { kInverse, kLogGradient, kCofactors };

// The scalars of the bordering. The recurrence is linear in the 1 of its corner, so another `unit`
// there gives a multiple of the inverse.
template <class E>
class Border {
  using R = RealOf<E>;
  using T = ScalarOf<E>;

 public:
  JRX_INLINE Border(Bordered kind, const SkewPivots<E>& pivots)
      : has_cofactors_(kind == Bordered::kCofactors) {
    const bool is_inverse = kind == Bordered::kInverse;
    const E of_singular = is_inverse ? filled<E>(not_a_number<R>()) : E(0);
    unit_ = has_cofactors_ ? E(T(-0.5)) * pivots.sign()
                           : select(pivots.is_singular(), of_singular, E(T(is_inverse ? 1 : -0.5)));
  }

  // What a step leaves in place of its pivot, for `begin`.
  JRX_INLINE static E kept(Bordered kind, E d, const Pivot<E>& pivot) {
    return kind == Bordered::kCofactors ? d : pivot.reciprocal;
  }

  // Starts a step. Cofactors are kept near one, with their exponent apart.
  JRX_INLINE void begin(E kept) {
    new_scale_ = kept;
    if (!has_cofactors_) return;
    const Normaliser<R> scale = normaliser(larger(largest, R(SkewPivots<E>::kTiny)));
    exponent_ = exponent_ + scale.exponent;
    new_scale_ = E(1) * scale.factor;
    old_scale_ = kept * scale.factor;
    largest = largest * magnitude(old_scale_);
  }

  // Whether the entries of X change, once its products are taken.
  JRX_INLINE bool rescales() const { return has_cofactors_; }
  JRX_INLINE E rescaled(E x) const { return x * old_scale_; }

  // An entry of column k from one of -X t, and one of column k + 1 from one of -X v.
  JRX_INLINE E first(E product) { return has_cofactors_ ? seen(rescaled(product)) : product; }
  JRX_INLINE E second(E product) { return seen(product * -new_scale_); }

  // Less v^T (-X t), this is the argument of `corner`, which ends the step.
  JRX_INLINE E corner_start() const { return -unit_; }
  JRX_INLINE E corner(E sum) {
    if (has_cofactors_) unit_ = seen(rescaled(unit_));
    return seen(sum * new_scale_);
  }

  // The result is the bordered matrix times two to this power.
  JRX_INLINE WholeOf<E> exponent() const { return exponent_; }

  // Of the cofactors so far. Lanes that share a matrix must agree on it before each step.
  R largest{1};

 private:
  JRX_INLINE E seen(E x) {
    if (has_cofactors_) largest = larger(magnitude(x), largest);
    return x;
  }

  bool has_cofactors_;
  E unit_, old_scale_{1}, new_scale_{1};
  WholeOf<E> exponent_{0};
};

// Order 4, packed, by its three products: small integers stay exact. With kBorder the result takes
// the matrix's place.
template <bool kBorder, class E>
JRX_INLINE SkewPivots<E> expand_order_four(E* a, Bordered kind) {
  SkewPivots<E> pivots;
  const Pivot<E> pivot =
      pivots.absorb(subtract_product(subtract_product(a[0] * a[5], a[1], a[4]), -a[2], a[3]));
  if constexpr (kBorder) {
    E scale = Border<E>(kind, pivots).corner_start();
    if (kind != Bordered::kCofactors) scale = scale * pivot.reciprocal;
    JRX_UNROLL
    for (int at = 0; at < 3; ++at) {
      const E entry = a[at], factor = at == 1 ? -scale : scale;
      a[at] = a[5 - at] * factor;
      a[5 - at] = entry * factor;
    }
  }
  return pivots;
}

template <class Problem>
JRX_INLINE Bordered bordered_of(const Problem& problem) {
  return problem.cofactors    ? Bordered::kCofactors
         : problem.transposed ? Bordered::kLogGradient
                              : Bordered::kInverse;
}

}  // namespace jrx
