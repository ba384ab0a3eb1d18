// A determinant as the running product of pivots, with its exponent kept apart. It neither
// overflows nor underflows, and one logarithm serves a whole matrix.
#pragma once

#include "numeric/complex.h"

namespace jrx {

template <class E>
struct Pivot {
  E value;
  E reciprocal;

  // x / value without a division. Exactly 1 for x == value, so that equal rows cancel to zero.
  JRX_INLINE E divide(E x) const {
    if constexpr (kIsComplex<E>) {
      return select(x == value, E(1), x * reciprocal);
    } else if constexpr (Traits<E>::kFused) {
      const E estimate = x * reciprocal;
      return multiply_add(subtract_product(x, estimate, value), reciprocal, estimate);
    } else {
      return x / value;
    }
  }
};

// log(x 2^exponent) for x in [2, 4), to about an ulp also where the result is near zero.
template <class R>
JRX_INLINE R logarithm(R x, WholeOf<R> exponent) {
  using T = ScalarOf<R>;
  const MaskOf<R> high = x > R(T(2.8284271247461901));
  const R m = x * select(high, R(T(0.25)), R(T(0.5)));
  const R twos = R(exponent + select(high, WholeOf<R>(2), WholeOf<R>(1)));

  // log m = 2 atanh s, with |s| < 0.172.
  constexpr int kTerms = sizeof(T) == 4 ? 4 : 10;
  const R s = quotient(m - R(1), m + R(1));
  const R square = s * s;
  R series = R(T(2) / T(2 * kTerms + 1));
  JRX_UNROLL
  for (int k = kTerms - 1; k > 0; --k)
    series = multiply_add(series, square, R(T(2) / T(2 * k + 1)));
  return multiply_add(twos, R(T(0.69314718055994531)), multiply_add(s * square, series, s + s));
}

template <class E>
class Determinant {
  using R = RealOf<E>;
  using Whole = WholeOf<E>;
  using Mask = MaskOf<E>;

 public:
  struct SignedLog {
    E sign;
    R logabsdet;
  };

  // The determinant of the empty matrix.
  JRX_INLINE Determinant() : mantissa_(2), exponent_(-1), smallest_(1), infinity_(0) {}

  // Multiplies by a pivot. A zero pivot makes all later arithmetic NaN, and the results ignore it.
  JRX_INLINE Pivot<E> absorb(E pivot) {
    const R size = magnitude(pivot);
    smallest_ = smaller(size, smallest_);
    if constexpr (kIsComplex<E>) {
      const Normaliser<R> scale = normaliser(size);
      const E unit = pivot * scale.factor;
      exponent_ = exponent_ + scale.exponent;
      set_mantissa(mantissa_ * unit);
      return {pivot, E(unit.re, -unit.im) * quotient(R(1), squared_modulus(unit)) * scale.factor};
    } else {
      set_mantissa(mantissa_ * pivot);
      return {pivot, quotient(R(1), pivot)};
    }
  }

  // The same for a pivot that may be infinite, unless it is `known_finite`. Every finite number
  // over such a pivot is zero.
  JRX_INLINE Pivot<E> absorb(E given, bool known_finite) {
    const Mask infinite = magnitude(given) > R(FormatOf<E>::kMax);
    E finite = given;
    if (!known_finite) finite = pinned_vector(select(infinite, sign_of_infinity(given), given));
    Pivot<E> pivot = absorb(finite);
    if (!known_finite) {
      infinity_ = pinned_vector(select(infinite, infinity<R>(), infinity_));
      pivot.reciprocal = select(infinite, E(0), pivot.reciprocal);
      // Where `divide` multiplies by the pivot, it needs a finite one.
      if constexpr (kIsComplex<E> || !Traits<E>::kFused) pivot.value = given;
    }
    return pivot;
  }

  JRX_INLINE void negate_if(Mask odd) {
    mantissa_ = pinned_vector(select(odd, -mantissa_, mantissa_));
  }

  // Undoes a balancing that divided the determinant by 2^exponent. Call it after the last pivot.
  //
  // Returns whether the results are defined. If the matrix was not `finite`, they are only where
  // the pivots are numbers other than zero. A NaN always reaches a pivot unless a zero comes first.
  JRX_INLINE Mask restore(Whole exponent, Mask finite) {
    const Mask defined = finite || (is_finite(mantissa_) && !is_singular());
    // Further than any finite number is from overflow.
    const Whole beyond(2 * FormatOf<E>::kBias);
    exponent_ = select(defined && infinity_ == R(0), exponent_ + exponent, beyond);
    mantissa_ = select(defined, mantissa_, filled<E>(not_a_number<R>()));
    smallest_ = select(defined, smallest_, R(1));
    return defined;
  }

  // Becomes `other` where the condition holds.
  JRX_INLINE void replace_if(Mask condition, const Determinant& other) {
    mantissa_ = select(condition, other.mantissa_, mantissa_);
    exponent_ = select(condition, other.exponent_, exponent_);
    smallest_ = select(condition, other.smallest_, smallest_);
    infinity_ = select(condition, other.infinity_, infinity_);
  }

  JRX_INLINE Mask is_singular() const { return smallest_ < R(FormatOf<E>::kMinNormal); }

  JRX_INLINE E mantissa() const { return mantissa_; }
  JRX_INLINE Whole exponent() const { return exponent_; }

  JRX_INLINE E value() const { return select(is_singular(), E(0), shifted(mantissa_, exponent_)); }

  JRX_INLINE SignedLog signed_log() const {
    SignedLog result;
    if constexpr (kIsComplex<E>) {
      const R square = squared_modulus(mantissa_);
      const R modulus = square_root(square);
      const Normaliser<R> scale = normaliser(square);
      const R twice = logarithm(square * scale.factor, exponent_ + exponent_ + scale.exponent);
      result = {E(quotient(mantissa_.re, modulus), quotient(mantissa_.im, modulus)),
                twice * R(ScalarOf<E>(0.5))};
    } else {
      const R sign = select(mantissa_ > R(0), R(1), select(mantissa_ < R(0), R(-1), mantissa_));
      result = {sign, logarithm(magnitude(mantissa_), exponent_)};
    }
    const Mask singular = is_singular();
    return {select(singular, E(0), result.sign),
            select(singular, -infinity<R>(), result.logabsdet + infinity_)};
  }

 private:
  JRX_INLINE void set_mantissa(E product) {
    const Normaliser<R> scale = normaliser(magnitude(product));
    mantissa_ = product * scale.factor;
    exponent_ = exponent_ + scale.exponent;
  }

  E mantissa_;  // of magnitude 2 to 4
  Whole exponent_;
  R smallest_;  // of the pivots' magnitudes
  R infinity_;  // if a pivot was infinite, and otherwise zero
};

}  // namespace jrx
