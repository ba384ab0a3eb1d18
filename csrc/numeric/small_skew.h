// The steps of numeric/skew.h for a matrix small enough for registers. Every loop unrolls and
// indices change places by selects, so each lane pivots in its own way.
#pragma once

#include "numeric/skew.h"
#include "numeric/small_matrix.h"

namespace jrx {

template <class E, int N>
struct SmallSkew {
  static constexpr int kEntries = N * (N - 1) / 2;

  E entries[kEntries];

  JRX_INLINE E& operator()(int i, int j) { return entries[packed_place(i, j)]; }

  // Calls body(i, j) for the entries of the leading block of this order, as they are packed.
  template <int kOrder = N, class Body>
  JRX_INLINE static void for_entries(const Body& body) {
    JRX_UNROLL
    for (int j = 1; j < kOrder; ++j) {
      JRX_UNROLL
      for (int i = 0; i < kOrder; ++i) {
        if (i < j) body(i, j);
      }
    }
  }
};

// Whether a matrix may be tried as it is. Up to order 4 there is no pivot to choose, and one that
// is tiny tells of underflow.
template <class E, int N>
JRX_INLINE MaskOf<E> is_plain(SmallSkew<E, N>& a) {
  using R = RealOf<E>;
  if constexpr (N <= 4) {
    R total = magnitude(a.entries[0]);
    JRX_UNROLL
    for (int at = 1; at < a.kEntries; ++at) total = total + magnitude(a.entries[at]);
    return total <= R(FormatOf<E>::kSafe);
  } else {
    R norms[N] = {};
    a.for_entries([&](int i, int j) JRX_LAMBDA {
      const R size = magnitude(a(i, j));
      norms[i] = j == 1 ? size : norms[i] + size;
      norms[j] = i == 0 ? size : norms[j] + size;
    });
    RangeCheck<R> check;
    JRX_UNROLL
    for (int i = 0; i < N; ++i) check.add_row(norms[i]);
    return check.is_plain();
  }
}

// Exchanges index K with `source`, in the leading block of order K + 2.
template <int K, class E, int N>
JRX_INLINE void exchange_indices(SmallSkew<E, N>& a, WholeOf<E> source) {
  JRX_UNROLL
  for (int p = 0; p < K; ++p) {
    const MaskOf<E> chosen = opaque_vector(source) == WholeOf<E>(p);
    swap_if(chosen, a(p, K + 1), a(K, K + 1));
    JRX_UNROLL
    for (int i = 0; i < K; ++i) {
      if (i < p) swap_if(chosen, a(i, p), a(i, K));
      const E leaving = -a(i, K);
      if (i == p) a(i, K) = pinned_vector(select(chosen, leaving, a(i, K)));
      if (i > p) {
        a(i, K) = pinned_vector(select(chosen, -a(p, i), a(i, K)));
        a(p, i) = pinned_vector(select(chosen, leaving, a(p, i)));
      }
    }
  }
}

// The steps from index K down, and where each pivot came from.
template <int K, class E, int N>
JRX_INLINE void eliminate_pairs(SmallSkew<E, N>& a, Bordered kind, SkewPivots<E>& pivots,
                                WholeOf<E>* sources) {
  using Whole = WholeOf<E>;
  if constexpr (K > 0) {
    RealOf<E> best = magnitude(a(K, K + 1));
    Whole source(K);
    JRX_UNROLL
    for (int i = 0; i < K; ++i) {
      const RealOf<E> size = magnitude(a(i, K + 1));
      source = select(size > best, Whole(i), source);
      best = larger(size, best);
    }
    pivots.negate_if(source < Whole(K));
    exchange_indices<K>(a, sources[K / 2] = source);
  }
  const Pivot<E> pivot = pivots.absorb(a(K, K + 1));
  a(K, K + 1) = Border<E>::kept(kind, a(K, K + 1), pivot);
  if constexpr (K > 0) {
    JRX_UNROLL
    for (int i = 0; i < K; ++i) a(i, K + 1) = pivot.divide(a(i, K + 1));
    a.template for_entries<K>([&](int i, int j) JRX_LAMBDA {
      a(i, j) =
          subtract_product(subtract_product(a(i, j), a(i, K + 1), -a(j, K)), a(i, K), a(j, K + 1));
    });
    eliminate_pairs<K - 2>(a, kind, pivots, sources);
  }
}

// The bordering from index K up.
template <int K, class E, int N>
JRX_INLINE void border_pairs(SmallSkew<E, N>& a, Border<E>& border, const WholeOf<E>* sources) {
  border.begin(a(K, K + 1));
  E corner = border.corner_start();
  if constexpr (K > 0) {
    E products[2][K];  // -X v and -X t
    JRX_UNROLL
    for (int c = 0; c < 2; ++c) {
      JRX_UNROLL
      for (int i = 0; i < K; ++i) {
        E sum(0);
        JRX_UNROLL
        for (int j = 0; j < K; ++j) {
          if (j < i) sum = subtract_product(sum, a(j, i), a(j, K + c));
          if (j == i) sum = -sum;
          if (j > i) sum = subtract_product(sum, a(i, j), a(j, K + c));
        }
        products[c][i] = sum;
      }
    }
    JRX_UNROLL
    for (int i = 0; i < K; ++i) {
      corner = subtract_product(corner, a(i, K), products[1][i]);
      a(i, K) = border.first(products[1][i]);
      a(i, K + 1) = border.second(products[0][i]);
    }
    if (border.rescales()) {
      a.template for_entries<K>([&](int i, int j)
                                    JRX_LAMBDA { a(i, j) = border.rescaled(a(i, j)); });
    }
  }
  a(K, K + 1) = border.corner(corner);
  if constexpr (K > 0) exchange_indices<K>(a, sources[K / 2]);
  if constexpr (K + 2 < N) border_pairs<K + 2>(a, border, sources);
}

// With kBorder, the result is what `a` becomes, times two to the power of `exponent`.
template <bool kBorder, class E, int N>
JRX_INLINE SkewPivots<E> eliminate(SmallSkew<E, N>& a, Bordered kind, WholeOf<E>& exponent) {
  exponent = WholeOf<E>(0);
  if constexpr (N == 4) {
    return expand_order_four<kBorder>(a.entries, kind);
  } else {
    SkewPivots<E> pivots;
    WholeOf<E> sources[N / 2];
    eliminate_pairs<N - 2>(a, kind, pivots, sources);
    if constexpr (kBorder) {
      Border<E> border(kind, pivots);
      border_pairs<0>(a, border, sources);
      exponent = border.exponent();
    }
    return pivots;
  }
}

}  // namespace jrx
