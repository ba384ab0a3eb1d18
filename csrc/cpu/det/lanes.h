// Small matrices: one a lane, in a tile that stays in cache. No lane ever waits for another, so the
// pivot search and the divisions cost a vector instruction like any other.
#pragma once

#include "cpu/factor/batch.h"
#include "cpu/factor/lane_elimination.h"
#include "cpu/factor/lane_layout.h"
#include "cpu/factor/substitution.h"
#include "numeric/balance.h"

namespace jrx::cpu::JRX_ISA {

// Writes the inverse, or its transpose, given the factors that `eliminate` kept. See
// `invert_factors` in numeric/small_matrix.h.
template <class E>
void invert(LaneMatrix<E> factors, const RealOf<E>* sources, bool transposed,
            LaneMatrix<E> inverse) {
  const int n = factors.n;
  const int64_t down = transposed ? 1 : factors.pitch, across = transposed ? factors.pitch : 1;
  const struct Factors {
    const E* entries;
    int64_t down, across;

    JRX_INLINE E operator()(int i, int k) const { return entries[i * down + k * across]; }
    JRX_INLINE E reciprocal(int k) const { return (*this)(k, k); }
  } entries{factors.entries, down, across};
  using Solver = Substitution<E, Factors>;
  const Solver lower(entries, n, !transposed), upper(entries, n, transposed);
  for (int at = 0; at < n * inverse.pitch; ++at) inverse.entries[at] = E(0);
  for (int i = 0; i < n; ++i) inverse(i, i) = E(1);
  for (int j = 0; j < n; j += Solver::kStrip) {
    lower.forward(&inverse(0, j), inverse.pitch, n - j, j);
    upper.backward(&inverse(0, j), inverse.pitch, n - j);
  }

  // Swapping rows of the matrix swapped columns of its inverse.
  for (int k = n - 2; k >= 0; --k) {
    LaneSwap<E> swap;
    swap.plan(sources[k], k, n, across);
    swap.apply(inverse.entries + k * across, down, n);
  }
}

template <class E, bool kInvert>
class LaneKernel {
  using T = ScalarOf<E>;
  using V = RealOf<E>;
  using LaneNorms = Norms<V, kMaxLaneOrder>;

 public:
  static void run(const DetProblem& problem, const Pool& pool) {
    const int n = problem.n;
    const LaneKernel kernel(n, problem.transposed);
    for_tiles<E>(problem, pool, (kInvert ? 2 : 1) * sizeof(E) * n * kernel.pitch_, kernel);
  }

  Determinant<E> operator()(const T* matrices, T* inverses, void* scratch) const {
    LaneMatrix<E> a{static_cast<E*>(scratch), n_, pitch_};
    layout_.load(matrices, a.entries);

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
    Determinant<E> det =
        eliminate<Determinant<E>, kInvert>(a, plain ? nullptr : weights, sources, fetch);
    const MaskOf<E> defined = balanced ? det.restore(balance.total, balance.finite) : !suspect;

    if constexpr (kInvert) {
      LaneMatrix<E> inverse{&a(n_, 0), n_, pitch_};
      invert(a, sources, transposed_, inverse);
      if (balanced) {
        with_underflow(Underflow::kGradual,
                       [&] { balance.restore_inverse(inverse, defined, transposed_); });
      }
      layout_.store(inverse.entries, inverses);
    }
    return det;
  }

 private:
  LaneKernel(int n, bool transposed)
      : n_(n), pitch_(lane_pitch(n)), transposed_(transposed), layout_(n, n, pitch_, 1) {}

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
  bool transposed_;
  LaneLayout<E> layout_;
};

}  // namespace jrx::cpu::JRX_ISA
