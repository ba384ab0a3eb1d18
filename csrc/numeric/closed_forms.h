// Determinants and inverses of order 2 and 3 by their formulas, in twice the working precision.
#pragma once

#include "numeric/small_matrix.h"

namespace jrx {

// The unevaluated sum high + low, good to twice the working precision.
template <class R>
struct DoubleWord {
  R high, low;
};

template <class R>
JRX_INLINE DoubleWord<R> exact_product(R a, R b) {
  const R product = a * b;
  if constexpr (Traits<R>::kFused) {
    return {product, multiply_add(a, b, -product)};
  } else {
    // Dekker's method: halves whose products are exact.
    const R splitter((1 << (FormatOf<R>::kMantissaBits / 2 + 1)) + 1);
    const R a_high = a * splitter - (a * splitter - a), a_low = a - a_high;
    const R b_high = b * splitter - (b * splitter - b), b_low = b - b_high;
    return {product, a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low};
  }
}

// a d - b c
template <class R>
JRX_INLINE DoubleWord<R> cross(R a, R b, R c, R d) {
  const DoubleWord<R> p = exact_product(a, d), q = exact_product(b, c);
  const R high = p.high - q.high;
  const R taken = p.high - high;
  return {high, (p.high - (high + taken)) + (taken - q.high) + (p.low - q.low)};
}

// a d - b c to a few ulps, however much cancels.
template <class E>
JRX_INLINE E determinant_2x2(E a, E b, E c, E d) {
  if constexpr (kIsComplex<E>) {
    const auto rr = cross(a.re, b.re, c.re, d.re), ii = cross(a.im, b.im, c.im, d.im);
    const auto ri = cross(a.re, b.im, c.re, d.im), ir = cross(a.im, b.re, c.im, d.re);
    return {(rr.high - ii.high) + (rr.low - ii.low), (ri.high + ir.high) + (ri.low + ir.low)};
  } else {
    // The difference of the rounded products is exact whenever it is small.
    const DoubleWord<E> p = exact_product(a, d), q = exact_product(b, c);
    return (p.high - q.high) + (p.low - q.low);
  }
}

// sum + x y, which is exact for whole numbers that leave both words room.
template <class R>
JRX_INLINE DoubleWord<R> add_product(DoubleWord<R> sum, R x, R y) {
  const DoubleWord<R> next = cross(sum.high, -x, y, R(1));
  return {next.high, next.low + sum.low};
}

// The sum of three products of such numbers, rounded once.
template <class E>
JRX_INLINE E integer_dot(const E (&x)[3], const E (&y)[3]) {
  using R = RealOf<E>;
  DoubleWord<R> re{R(0), R(0)};
  if constexpr (kIsComplex<E>) {
    DoubleWord<R> im = re;
    JRX_UNROLL
    for (int i = 0; i < 3; ++i) {
      re = add_product(add_product(re, x[i].re, y[i].re), -x[i].im, y[i].im);
      im = add_product(add_product(im, x[i].re, y[i].im), x[i].im, y[i].re);
    }
    return {re.high + re.low, im.high + im.low};
  } else {
    JRX_UNROLL
    for (int i = 0; i < 3; ++i) re = add_product(re, x[i], y[i]);
    return re.high + re.low;
  }
}

// Whether a matrix has only whole numbers, and so small that its minors of order 2 are exact.
// Subnormal numbers may pass for zeros, which is harmless in a matrix that is in range.
template <class E, int N>
JRX_INLINE MaskOf<E> has_small_integers(const SmallMatrix<E, N>& a,
                                        const RangeCheck<RealOf<E>>& check) {
  using R = RealOf<E>;
  MaskOf<E> found = is_integer(check.total());
  if (!any(found)) return found;
  found = found && check.in_range();
  const R most(1 << FormatOf<E>::kMantissaBits / 2);
  JRX_UNROLL
  for (int at = 0; at < N * N; ++at) {
    found = found && is_integer(a.entries[at]) && magnitude(a.entries[at]) <= most;
  }
  return found;
}

// For such a matrix of order 3: the exact determinant, which is rounded only if it must be.
template <bool kInvert, class E>
JRX_INLINE Determinant<E> expand_by_minors(SmallMatrix<E, 3>& a) {
  SmallMatrix<E, 3> adjugate;
  JRX_UNROLL
  for (int at = 0; at < 9; ++at) {
    const int up = (at + 1) % 3, down = (at + 2) % 3, left = (at / 3 + 1) % 3,
              right = (left + 1) % 3;
    adjugate.entries[at] =
        subtract_product(a(up, left) * a(down, right), a(up, right), a(down, left));
  }
  const E x[] = {a(0, 0), a(0, 1), a(0, 2)}, y[] = {adjugate(0, 0), adjugate(1, 0), adjugate(2, 0)};
  Determinant<E> det;
  const Pivot<E> pivot = det.absorb(integer_dot(x, y));
  if constexpr (kInvert) {
    JRX_UNROLL
    for (int at = 0; at < 9; ++at) a.entries[at] = pivot.divide(adjugate.entries[at]);
  }
  return det;
}

// The rare matrices that `factor` does not serve, and that need no balancing: at order 2 those that
// are not finite, and at order 3 those of small integers.
template <class E, int N>
JRX_INLINE MaskOf<E> is_special(const SmallMatrix<E, N>& a, const RangeCheck<RealOf<E>>& check) {
  static_assert(N == 2 || N == 3);
  if constexpr (N == 3) {
    return has_small_integers(a, check);
  } else {
    const MaskOf<E> suspect = !is_finite(check.total());
    if (!any(suspect)) return suspect;
    return !(is_finite(a(0, 0)) && is_finite(a(0, 1)) && is_finite(a(1, 0)) && is_finite(a(1, 1)));
  }
}

template <bool kInvert, class E, int N>
JRX_INLINE Determinant<E> factor_special(SmallMatrix<E, N>& a) {
  if constexpr (N == 3) {
    return expand_by_minors<kInvert>(a);
  } else {
    using R = RealOf<E>;
    R weights[] = {R(1), R(1)};
    Determinant<E> det = eliminate<kInvert>(a, weights, Care::kBalanced, false);
    const MaskOf<E> defined = det.restore(WholeOf<E>(0), R(0) > R(0));
    const E nan = filled<E>(not_a_number<R>());
    JRX_UNROLL
    for (int at = 0; at < N * N; ++at) a.entries[at] = select(defined, a.entries[at], nan);
    return det;
  }
}

// As `eliminate`, for a matrix that is in range or has been through balancing.
template <bool kInvert, class E, int N>
JRX_INLINE Determinant<E> factor(SmallMatrix<E, N>& a, RealOf<E>* weights, Care care,
                                 bool for_gradient) {
  if constexpr (N == 2) {
    Determinant<E> det;
    const E scale = det.absorb(determinant_2x2(a(0, 0), a(0, 1), a(1, 0), a(1, 1))).reciprocal;
    if constexpr (kInvert) {
      a = {{a(1, 1) * scale, -a(0, 1) * scale, -a(1, 0) * scale, a(0, 0) * scale}};
    }
    return det;
  } else {
    return eliminate<kInvert>(a, weights, care, for_gradient);
  }
}

}  // namespace jrx
