// A matrix small enough for registers. Every loop unrolls and rows change places by selects, so
// the lanes of a vector or of a wave each pivot in their own way without diverging.
#pragma once

#include "numeric/determinant.h"
#include "numeric/range.h"

namespace jrx {

template <class E, int N>
struct SmallMatrix {
  E entries[N * N];

  JRX_INLINE static constexpr int order() { return N; }
  JRX_INLINE E& operator()(int i, int j) { return entries[i * N + j]; }
  JRX_INLINE const E& operator()(int i, int j) const { return entries[i * N + j]; }

  template <class Body>
  JRX_INLINE static void for_lines(const Body& body) {
    JRX_UNROLL
    for (int i = 0; i < N; ++i) body(i);
  }

  JRX_INLINE void transpose() {
    const SmallMatrix old = *this;
    JRX_UNROLL
    for (int i = 0; i < N; ++i) {
      JRX_UNROLL
      for (int j = 0; j < N; ++j) (*this)(i, j) = old(j, i);
    }
  }
};

template <class E>
JRX_INLINE void swap_if(MaskOf<E> condition, E& a, E& b) {
  const E old = a;
  a = pinned_vector(select(condition, b, a));
  b = pinned_vector(select(condition, old, b));
}

template <class E, int N>
JRX_INLINE Norms<RealOf<E>, N> norms_of(const SmallMatrix<E, N>& a) {
  Norms<RealOf<E>, N> norms;
  JRX_UNROLL
  for (int i = 0; i < N; ++i) {
    RealOf<E> row = magnitude(a(i, 0)), column = magnitude(a(0, i));
    JRX_UNROLL
    for (int j = 1; j < N; ++j) {
      row = row + magnitude(a(i, j));
      column = column + magnitude(a(j, i));
    }
    norms.check.add_row(norms.rows[i] = row);
    norms.check.add_column(norms.columns[i] = column);
  }
  return norms;
}

// Brings the pivot of column K into row K, and returns where it was. With kWhole the multipliers
// change places too.
template <int K, bool kWhole, class E, int N>
JRX_INLINE WholeOf<E> raise_pivot(SmallMatrix<E, N>& a, RealOf<E>* weights, Care care) {
  using R = RealOf<E>;
  using Whole = WholeOf<E>;
  R sizes[N];
  JRX_UNROLL
  for (int i = K; i < N; ++i) sizes[i] = magnitude(a(i, K));
  if (care != Care::kPlain) {
    R heaviest = sizes[K] * weights[K];
    JRX_UNROLL
    for (int i = K + 1; i < N; ++i) heaviest = larger(sizes[i] * weights[i], heaviest);
    JRX_UNROLL
    for (int i = K; i < N; ++i) sizes[i] = eligible_size(sizes[i], weights[i], heaviest);
  }
  R best = sizes[K];
  Whole source(K);
  JRX_UNROLL
  for (int i = K + 1; i < N; ++i) {
    source = select(sizes[i] > best, Whole(i), source);
    best = larger(sizes[i], best);
  }
  if (K < N - 2 && care != Care::kPlain) {
    JRX_UNROLL
    for (int i = K + 1; i < N; ++i) weights[i] = select(source == Whole(i), weights[K], weights[i]);
  }
  JRX_UNROLL
  for (int i = K + 1; i < N; ++i) {
    const MaskOf<E> chosen = source == Whole(i);
    JRX_UNROLL
    for (int j = kWhole ? 0 : K; j < N; ++j) swap_if(chosen, a(K, j), a(i, j));
  }
  return source;
}

// The LU factors from column K on, with the pivots' reciprocals on the diagonal.
template <int K, bool kWhole, class E, int N>
JRX_INLINE void factor_columns(SmallMatrix<E, N>& a, RealOf<E>* weights, Care care,
                               Determinant<E>& det, WholeOf<E>* sources) {
  if constexpr (K < N - 1) {
    sources[K] = raise_pivot<K, kWhole>(a, weights, care);
    det.negate_if(sources[K] > WholeOf<E>(K));
  }
  const Pivot<E> pivot = det.absorb(a(K, K), care != Care::kBalanced);
  a(K, K) = pivot.reciprocal;
  if constexpr (K < N - 1) {
    JRX_UNROLL
    for (int i = K + 1; i < N; ++i) {
      const E multiple = pivot.divide(a(i, K));
      a(i, K) = multiple;
      JRX_UNROLL
      for (int j = K + 1; j < N; ++j) a(i, j) = subtract_product(a(i, j), multiple, a(K, j));
    }
    factor_columns<K + 1, kWhole>(a, weights, care, det, sources);
  }
}

// Turns the factors into X = U^-1 L^-1, with row I of the forward substitution on the way in and
// row I of the backward one on the way out.
//
// It solves L U X = I, which leaves A X - I as small as rounding allows. X A - I may be larger by
// the condition number. With kTransposed it solves the transposed equations, and the two change
// roles: that is the inverse for gradients.
template <bool kTransposed, int I = 0, class E, int N>
JRX_INLINE void invert_factors(SmallMatrix<E, N>& a) {
  const auto at = [&](int i, int j) JRX_LAMBDA -> E& { return kTransposed ? a(j, i) : a(i, j); };
  const E reciprocal = at(I, I);
  JRX_UNROLL
  for (int j = 0; j < I; ++j) {
    E sum = kTransposed ? -(at(I, j) * at(j, j)) : -at(I, j);
    JRX_UNROLL
    for (int k = 1; k < I; ++k) {
      if (k > j) sum = subtract_product(sum, at(I, k), at(k, j));
    }
    at(I, j) = kTransposed ? sum * reciprocal : sum;
  }

  if constexpr (I < N - 1) invert_factors<kTransposed, I + 1>(a);

  E upper[N];
  JRX_UNROLL
  for (int k = I + 1; k < N; ++k) upper[k] = at(I, k);
  JRX_UNROLL
  for (int j = 0; j < N; ++j) {
    E sum = j > I ? E(0) : j == I && !kTransposed ? E(1) : at(I, j);
    JRX_UNROLL
    for (int k = N - 1; k > I; --k) sum = subtract_product(sum, upper[k], at(k, j));
    at(I, j) = kTransposed ? sum : sum * reciprocal;
  }
}

// Gaussian elimination, and with kInvert the inverse in place of `a`.
template <bool kInvert, class E, int N>
JRX_INLINE Determinant<E> eliminate(SmallMatrix<E, N>& a, RealOf<E>* weights, Care care,
                                    bool for_gradient) {
  using Whole = WholeOf<E>;
  Determinant<E> det;
  Whole sources[N];
  factor_columns<0, kInvert>(a, weights, care, det, sources);
  if constexpr (kInvert) {
    // As alternatives, they would make AMD's compiler keep two copies of the matrix.
    if (for_gradient) invert_factors<true>(a);
    if (!opaque_vector(int{for_gradient})) invert_factors<false>(a);
    // Swapping rows of the matrix swapped columns of its inverse.
    JRX_UNROLL
    for (int k = N - 2; k >= 0; --k) {
      JRX_UNROLL
      for (int j = 1; j < N; ++j) {
        if (j <= k) continue;
        const MaskOf<E> chosen = opaque_vector(sources[k]) == Whole(j);
        JRX_UNROLL
        for (int i = 0; i < N; ++i) swap_if(chosen, a(i, k), a(i, j));
      }
    }
  }
  return det;
}

}  // namespace jrx
