// LAPACK's LU, Cholesky and substitution for a matrix in registers. Unlike the determinants they
// scale nothing, so zero and infinite pivots give what they give there.
#pragma once

#include "numeric/small_matrix.h"

namespace jrx {

template <class R>
JRX_INLINE R conjugate(R x) {
  return x;
}

template <class R>
JRX_INLINE Complex<R> conjugate(Complex<R> z) {
  return {z.re, -z.im};
}

template <class R>
JRX_INLINE R real_of(R x) {
  return x;
}

template <class R>
JRX_INLINE R real_of(Complex<R> z) {
  return z.re;
}

template <class R>
JRX_INLINE R reciprocal(R x) {
  return R(1) / x;
}

// Smith's formula, which squares neither part.
template <class R>
JRX_INLINE Complex<R> reciprocal(Complex<R> z) {
  const MaskOf<R> wide = magnitude(z.re) >= magnitude(z.im);
  const R large = select(wide, z.re, z.im), small = select(wide, z.im, z.re);
  const R ratio = small / large, scale = R(1) / multiply_add(small, ratio, large);
  return select(wide, Complex<R>(scale, -(ratio * scale)), Complex<R>(ratio * scale, -scale));
}

// What turns the entries under an LU's pivot into multipliers. Those under a zero stay as they are.
template <class E>
JRX_INLINE E multiplier_scale(E pivot) {
  return select(pivot == E(0), E(1), reciprocal(pivot));
}

// An entry of (A + A^H) / 2.
template <class E>
JRX_INLINE E hermitian_mean(E entry, E mirrored) {
  const RealOf<E> half(ScalarOf<E>(0.5));
  if constexpr (kIsComplex<E>) {
    return E(entry.re + mirrored.re, entry.im - mirrored.im) * half;
  } else {
    return (entry + mirrored) * half;
  }
}

// A real number as an element.
template <class E>
JRX_INLINE E element_of(RealOf<E> x) {
  if constexpr (kIsComplex<E>) {
    return {x, RealOf<E>(0)};
  } else {
    return x;
  }
}

// Replaces `b` by the solution of A x = b, and leaves `a` undefined.
template <int K = 0, class E, int N>
JRX_INLINE void solve_in_place(SmallMatrix<E, N>& a, E (&b)[N]) {
  if constexpr (K < N - 1) {
    const WholeOf<E> source = raise_pivot<K, false>(a, nullptr, Care::kPlain);
    JRX_UNROLL
    for (int i = K + 1; i < N; ++i) swap_if(source == WholeOf<E>(i), b[K], b[i]);
  }
  const E inverse = reciprocal(a(K, K));
  if constexpr (K < N - 1) {
    const E scale = select(a(K, K) == E(0), E(1), inverse);
    JRX_UNROLL
    for (int i = K + 1; i < N; ++i) {
      const E multiple = a(i, K) * scale;
      JRX_UNROLL
      for (int j = K + 1; j < N; ++j) a(i, j) = subtract_product(a(i, j), multiple, a(K, j));
      b[i] = subtract_product(b[i], multiple, b[K]);
    }
    solve_in_place<K + 1>(a, b);
  }
  JRX_UNROLL
  for (int j = N - 1; j > K; --j) b[K] = subtract_product(b[K], a(K, j), b[j]);
  b[K] = b[K] * inverse;
}

// Replaces the upper triangle by U, where U^H U = A, and gives the reciprocals of its diagonal.
// Returns whether the matrix is positive definite.
template <class E, int N>
JRX_INLINE MaskOf<E> factor_cholesky(SmallMatrix<E, N>& a, RealOf<E>* reciprocals) {
  using R = RealOf<E>;
  MaskOf<E> definite = real_of(a(0, 0)) > R(0);
  JRX_UNROLL
  for (int k = 0; k < N; ++k) {
    const R pivot = real_of(a(k, k)), root = square_root(pivot);
    definite = definite && pivot > R(0);
    a(k, k) = element_of<E>(root);
    reciprocals[k] = reciprocal(root);
    JRX_UNROLL
    for (int j = 0; j < N; ++j) {
      if (j <= k) continue;
      a(k, j) = a(k, j) * reciprocals[k];
      JRX_UNROLL
      for (int i = 0; i < N; ++i) {
        if (i > k && i <= j) a(i, j) = subtract_product(a(i, j), conjugate(a(k, i)), a(k, j));
      }
    }
  }
  return definite;
}

}  // namespace jrx
