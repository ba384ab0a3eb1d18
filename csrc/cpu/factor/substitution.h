// Substitution with a triangular matrix. A strip of right-hand sides stays in cache while the
// factors stream past, and a tile of its rows stays in registers until it is final.
//
// Backward, a long sum is added up in *runs* of terms that each start from zero, which keeps the
// residual of an inverse small. Forward, the terms are taken in turn: the first often cancels most
// of a right-hand side, and a run would round at its full size.
#pragma once

#include "cpu/simd.h"

namespace jrx::cpu::JRX_ISA {

// `factors(i, k)` gives an entry off the diagonal, and `factors.reciprocal(k)` that of one on it.
template <class E, class Factors>
class Substitution {
  static constexpr int kTileRows = kIsComplex<E> && kVectorRegisters == 16 ? 2 : 4;
  static constexpr int kRun = 16;

 public:
  // The most vectors across a strip.
  static constexpr int kStrip = kIsComplex<E> ? 2 : kVectorRegisters == 32 ? 4 : 3;

  // The diagonal of a `unit` triangle is not read.
  JRX_INLINE Substitution(Factors factors, int n, bool unit)
      : factors_(factors), n_(n), unit_(unit) {}

  // Replaces right-hand sides by their solutions with the lower triangle. They are zero above row
  // `first`. Rows that fill no tile are taken where their sums are shortest.
  template <int kWidth = kStrip>
  __attribute__((noinline)) void forward(E* strip, int64_t pitch, int width, int first = 0) const {
    if constexpr (kWidth > 1) {
      if (width < kWidth) return forward<kWidth - 1>(strip, pitch, width, first);
    }
    const Substitution self = *this;  // which no store can change
    int i = first;
    for (; (n_ - i) % kTileRows != 0; ++i)
      self.solve_tile<1, kWidth, true>(strip, pitch, i, first, i);
    for (; i < n_; i += kTileRows)
      self.solve_tile<kTileRows, kWidth, true>(strip, pitch, i, first, i);
  }

  // The same with the upper triangle.
  template <int kWidth = kStrip>
  __attribute__((noinline)) void backward(E* strip, int64_t pitch, int width) const {
    if constexpr (kWidth > 1) {
      if (width < kWidth) return backward<kWidth - 1>(strip, pitch, width);
    }
    const Substitution self = *this;
    int i = n_;
    for (; i % kTileRows != 0; --i) self.solve_tile<1, kWidth, false>(strip, pitch, i - 1, i, n_);
    for (; i > 0; i -= kTileRows) {
      self.solve_tile<kTileRows, kWidth, false>(strip, pitch, i - kTileRows, i, n_);
    }
  }

 private:
  // Finishes kRows rows from `top` on, given the finished rows from `begin` to `end`.
  template <int kRows, int kWidth, bool kForward>
  JRX_INLINE void solve_tile(E* strip, int64_t pitch, int top, int begin, int end) const {
    E sums[kRows][kWidth];
    const auto for_sums = [&](const auto& visit) JRX_LAMBDA {
      JRX_UNROLL
      for (int i = 0; i < kRows; ++i) {
        JRX_UNROLL
        for (int j = 0; j < kWidth; ++j) visit(sums[i][j], strip[(top + i) * pitch + j]);
      }
    };
    const auto subtract = [&](int i, int k, const E* finished) JRX_LAMBDA {
      const E factor = factors_(top + i, k);
      JRX_UNROLL
      for (int j = 0; j < kWidth; ++j)
        sums[i][j] = subtract_product(sums[i][j], factor, finished[j]);
    };
    const auto subtract_rows = [&](int from, int to) JRX_LAMBDA {
      for (int step = from; step < to; ++step) {
        const int k = kForward ? step : from + to - 1 - step;
        JRX_UNROLL
        for (int i = 0; i < kRows; ++i) subtract(i, k, strip + k * pitch);
      }
    };
    for (; !kForward && end - begin > kRun; begin += kRun) {
      for_sums([](E& sum, E&) JRX_LAMBDA { sum = E(0); });
      subtract_rows(begin, begin + kRun);
      for_sums([](E& sum, E& side) JRX_LAMBDA {
        if constexpr (kIsComplex<E>) {
          side = {side.re + sum.re, side.im + sum.im};
        } else {
          side = side + sum;
        }
      });
    }
    for_sums([](E& sum, E& side) JRX_LAMBDA { sum = side; });
    subtract_rows(begin, end);
    JRX_UNROLL
    for (int step = 0; step < kRows; ++step) {
      const int k = kForward ? step : kRows - 1 - step;
      if (!unit_) {
        const E reciprocal = factors_.reciprocal(top + k);
        JRX_UNROLL
        for (int j = 0; j < kWidth; ++j) sums[k][j] = sums[k][j] * reciprocal;
      }
      JRX_UNROLL
      for (int j = 0; j < kWidth; ++j) strip[(top + k) * pitch + j] = sums[k][j];
      JRX_UNROLL
      for (int i = 0; i < kRows; ++i) {
        if (kForward ? i > k : i < k) subtract(i, top + k, sums[k]);
      }
    }
  }

  Factors factors_;
  int n_;
  bool unit_;
};

}  // namespace jrx::cpu::JRX_ISA
