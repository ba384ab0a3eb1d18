// Complex numbers over any real of numeric/real.h, with the same operations under the same names.
#pragma once

#include "numeric/real.h"

namespace jrx {

template <class R>
struct alignas(std::is_arithmetic_v<R> ? 2 * sizeof(R) : alignof(R)) Complex {
  R re, im;

  Complex() = default;
  JRX_INLINE Complex(R real, R imaginary) : re(real), im(imaginary) {}
  JRX_INLINE explicit Complex(ScalarOf<R> real) : re(real), im(0) {}
};

template <class R>
struct Traits<Complex<R>> : Traits<R> {};

template <class E>
constexpr bool kIsComplex = !std::is_same_v<E, RealOf<E>>;

// The number of reals in an element.
template <class E>
constexpr int kParts = kIsComplex<E> ? 2 : 1;

template <class R>
JRX_INLINE Complex<R> operator-(Complex<R> z) {
  return {-z.re, -z.im};
}

template <class R>
JRX_INLINE Complex<R> operator*(Complex<R> z, R x) {
  return {z.re * x, z.im * x};
}

template <class R>
JRX_INLINE Complex<R> operator*(Complex<R> a, Complex<R> b) {
  return {subtract_product(a.re * b.re, a.im, b.im), multiply_add(a.im, b.re, a.re * b.im)};
}

template <class R>
JRX_INLINE MaskOf<R> operator==(Complex<R> a, Complex<R> b) {
  return a.re == b.re && a.im == b.im;
}

template <class R>
JRX_INLINE Complex<R> subtract_product(Complex<R> c, Complex<R> a, Complex<R> b) {
  return {multiply_add(a.im, b.im, subtract_product(c.re, a.re, b.re)),
          subtract_product(subtract_product(c.im, a.re, b.im), a.im, b.re)};
}

template <class R>
JRX_INLINE Complex<R> select(MaskOf<R> condition, Complex<R> yes, Complex<R> no) {
  return {select(condition, yes.re, no.re), select(condition, yes.im, no.im)};
}

// Within a factor of sqrt(2) of |z|, which is enough to choose pivots and scales.
template <class R>
JRX_INLINE R magnitude(Complex<R> z) {
  return magnitude(z.re) + magnitude(z.im);
}

template <class R>
JRX_INLINE R largest_part(Complex<R> z) {
  return larger(magnitude(z.re), magnitude(z.im));
}

template <class R>
JRX_INLINE R squared_modulus(Complex<R> z) {
  return multiply_add(z.re, z.re, z.im * z.im);
}

template <class R>
JRX_INLINE MaskOf<R> is_finite(Complex<R> z) {
  return is_finite(z.re) && is_finite(z.im);
}

template <class R>
JRX_INLINE Complex<R> pinned_vector(Complex<R> z) {
  return {pinned_vector(z.re), pinned_vector(z.im)};
}

template <class R>
JRX_INLINE Complex<R> sign_of_infinity(Complex<R> z) {
  return {sign_of_infinity(z.re), sign_of_infinity(z.im)};
}

template <class R>
JRX_INLINE MaskOf<R> is_integer(Complex<R> z) {
  return is_integer(z.re) && is_integer(z.im);
}

template <class R>
JRX_INLINE Complex<R> shifted(Complex<R> z, WholeOf<R> exponent) {
  return {shifted(z.re, exponent), shifted(z.im, exponent)};
}

}  // namespace jrx
