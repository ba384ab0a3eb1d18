// Small matrices: one a lane, in a tile that stays in cache. No lane ever waits for another, so the
// pivot search and the divisions cost a vector instruction like any other.
#pragma once

#include "cpu/det/batch.h"
#include "cpu/det/lane_elimination.h"
#include "numeric/balance.h"

namespace jrx::cpu::JRX_ISA {

template <class E, bool kInvert>
class LaneKernel {
  using T = ScalarOf<E>;
  using V = RealOf<E>;
  using LaneNorms = Norms<V, kMaxLaneOrder>;

 public:
  static void run(const DetProblem& problem, const Pool& pool) {
    const int n = problem.n;
    const Workspace table(1, sizeof(int) * n * n * kParts<E>);
    const LaneKernel kernel(n, problem.transposed, static_cast<int*>(table.of(0)));
    for_tiles<E>(problem, pool, (kInvert ? 2 : 1) * sizeof(E) * n * kernel.pitch_, kernel);
  }

  Determinant<E> operator()(const T* matrices, T* inverses, void* scratch) const {
    LaneMatrix<E> a{static_cast<E*>(scratch), n_, pitch_};
    load(matrices, static_cast<V*>(scratch));

    LaneNorms norms;
    measure(a, norms);
    V weights[kMaxLaneOrder], sources[kMaxLaneOrder];
    MaskOf<E> suspect = !norms.check.is_plain();
    const bool plain = !any(suspect);
    if (!plain) suspect = weigh_rows(a, norms, weights);
    Balance<E, kMaxLaneOrder> balance;
    const bool balanced = any(suspect);
    if (balanced) {
      with_underflow(Underflow::kGradual, [&] { balance.apply(a, suspect); });
      for (int i = 0; i < n_; ++i) assign_if(suspect, weights[i], balance.weight(i));
    }

    // The next tile, and the lines that the inverses go to, arrive while this one is factored.
    const int bytes_per_step = n_ * sizeof(E), next = n_ * bytes_per_step;
    const auto fetch = [&](int k, int depth) {
      for (int at = k * bytes_per_step; at < (k + depth) * bytes_per_step; at += 64) {
        fetch_ahead<Cache::kSecond>(matrices, next + at);
        if (kInvert) fetch_ahead<Cache::kSecond>(inverses, at);
      }
    };
    Determinant<E> det = eliminate<kInvert>(a, plain ? nullptr : weights, sources, fetch);
    const MaskOf<E> defined = balanced ? det.restore(balance.total, balance.finite) : !suspect;

    if constexpr (kInvert) {
      LaneMatrix<E> inverse{&a(n_, 0), n_, pitch_};
      invert(a, sources, transposed_, inverse);
      if (balanced) {
        with_underflow(Underflow::kGradual,
                       [&] { balance.restore_inverse(inverse, defined, transposed_); });
      }
      store(reinterpret_cast<const V*>(inverse.entries), inverses);
    }
    return det;
  }

 private:
  // An odd pitch spreads a column over all cache sets.
  LaneKernel(int n, bool transposed, int* places)
      : n_(n), pitch_(n | 1), reals_(n * n * kParts<E>), transposed_(transposed), places_(places) {
    for (int i = 0; i < n; ++i) {
      for (int real = 0; real < n * kParts<E>; ++real) *places++ = i * pitch_ * kParts<E> + real;
    }
  }

  // Calls move(count, first) on runs that cover a matrix's reals. The last may overlap another.
  template <class Move>
  JRX_INLINE void for_runs(const Move& move) const {
    constexpr int kLine =
        64 / sizeof(T) < kVectorRegisters / 2 ? 64 / sizeof(T) : kVectorRegisters / 2;
    const int reals = reals_;
    int first = 0;
    for (; first + kLine <= reals; first += kLine)
      move(std::integral_constant<int, kLine>{}, first);
    for (; first < reals; first += kPiece<T>) {
      move(std::integral_constant<int, kPiece<T>>{}, smaller(first, reals - kPiece<T>));
    }
  }

  void load(const T* matrices, V* tile) const {
    for_runs([=, stride = reals_, places = places_](auto count, int first) {
      V columns[count()];
      load_columns<count()>(matrices + first, stride, columns);
      JRX_UNROLL
      for (int i = 0; i < count.value; ++i) tile[places[first + i]] = columns[i];
    });
  }

  void store(const V* tile, T* inverses) const {
    for_runs([=, stride = reals_, places = places_](auto count, int first) {
      V columns[count()];
      JRX_UNROLL
      for (int i = 0; i < count.value; ++i) columns[i] = tile[places[first + i]];
      store_columns<count()>(columns, inverses + first, stride);
    });
  }

  template <int kRows>
  JRX_INLINE static void add_norms(LaneMatrix<E> a, int first, LaneNorms& norms) {
    V rows[kRows] = {};
    for (int j = 0; j < a.n; ++j) {
      V column = norms.columns[j];
      JRX_UNROLL
      for (int i = 0; i < kRows; ++i) {
        const V size = magnitude(a(first + i, j));
        rows[i] = rows[i] + size;
        column = column + size;
      }
      norms.columns[j] = column;
    }
    JRX_UNROLL
    for (int i = 0; i < kRows; ++i) norms.rows[first + i] = rows[i];
  }

  static void measure(LaneMatrix<E> a, LaneNorms& norms) {
    for (int j = 0; j < a.n; ++j) norms.columns[j] = V(0);
    int i = 0;
    for (; i + 4 <= a.n; i += 4) add_norms<4>(a, i, norms);
    for (; i < a.n; ++i) add_norms<1>(a, i, norms);
    RangeCheck<V> check;
    for (i = 0; i < a.n; ++i) {
      check.add_row(norms.rows[i]);
      check.add_column(norms.columns[i]);
    }
    norms.check = check;
  }

  int n_;
  int pitch_;
  int reals_;  // in a matrix
  bool transposed_;
  const int* places_;  // for each real, its vector in the tile
};

}  // namespace jrx::cpu::JRX_ISA
