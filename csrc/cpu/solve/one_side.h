// Solves with the factors of one real matrix for a single right-hand side, which would fill only
// one lane of a strip. Vectors run along the stored rows instead, a block of rows at a time.
#pragma once

#include "cpu/shuffle.h"
#include "cpu/solve/triangle.h"

namespace jrx::cpu::JRX_ISA {

template <class V>
class OneSideSolver {
  using T = ScalarOf<V>;
  static constexpr int kBlock = kLanes<V> < 8 ? 8 : kLanes<V>, kTogether = 4;

 public:
  // The factors have rows `pitch` elements apart.
  __attribute__((noinline)) static void solve(const SolveProblem& problem, const T* factors,
                                              int64_t pitch, const int32_t* exchanges,
                                              const T* side, T* x) {
    const int n = problem.n;
    const bool exchanges_last = problem.triangles[0].transposed;
    const auto swap = [x](int i, int other) { exchange(x[i], x[other]); };
    __builtin_memcpy(x, side, n * sizeof(T));
    if (!exchanges_last) for_exchanges(exchanges, n, false, swap);
    for (int i = 0; i < problem.triangle_count; ++i) {
      with_triangle(problem.triangles[i], factors, pitch, n, x);
    }
    if (exchanges_last) for_exchanges(exchanges, n, true, swap);
  }

 private:
  // Blocks are counted from the stored triangle's tip, so that whole vectors lie beside each.
  JRX_INLINE static void with_triangle(Triangle triangle, const T* a, int64_t pitch, int n, T* x) {
    const bool tip_is_first = triangle.lower != triangle.transposed;
    const int last = (n - 1) / kBlock * kBlock;
    for (int done = 0; done <= last; done += kBlock) {
      const int width = triangle.transposed ? last - done : done;
      const int rows = smaller(n - width, int{kBlock});
      const int top = tip_is_first ? width : n - width - rows, left = tip_is_first ? 0 : n - width;
      const T* const beside = a + top * pitch + left;
      if (!triangle.transposed) subtract_dots(beside, pitch, rows, width, x + left, x + top);
      solve_corner(triangle, a + top * (pitch + 1), pitch, rows, x + top);
      if (triangle.transposed) subtract_rows(beside, pitch, rows, width, x + top, x + left);
    }
  }

  // y -= A x
  template <int kRows = kTogether>
  JRX_INLINE static void subtract_dots(const T* a, int64_t pitch, int rows, int width, const T* x,
                                       T* y) {
    for (; rows >= kRows && width > 0; rows -= kRows, a += kRows * pitch, y += kRows) {
      V sums[kRows] = {};
      for (int j = 0; j < width; j += kLanes<V>) {
        JRX_UNROLL
        for (int i = 0; i < kRows; ++i) {
          sums[i] = multiply_add(V::load(a + i * pitch + j), V::load(x + j), sums[i]);
        }
      }
      JRX_UNROLL
      for (int i = 0; i < kRows; ++i) y[i] -= sum_of_lanes(sums[i]).raw[0];
    }
    if constexpr (kRows > 1) subtract_dots<1>(a, pitch, rows, width, x, y);
  }

  // y -= A^T x
  template <int kRows = kTogether>
  JRX_INLINE static void subtract_rows(const T* a, int64_t pitch, int rows, int width, const T* x,
                                       T* y) {
    for (; rows >= kRows; rows -= kRows, a += kRows * pitch, x += kRows) {
      V multiples[kRows];
      JRX_UNROLL
      for (int i = 0; i < kRows; ++i) multiples[i] = V(x[i]);
      for (int j = 0; j < width; j += kLanes<V>) {
        V sum = V::load(y + j);
        JRX_UNROLL
        for (int i = 0; i < kRows; ++i) {
          sum = subtract_product(sum, V::load(a + i * pitch + j), multiples[i]);
        }
        sum.store(y + j);
      }
    }
    if constexpr (kRows > 1) subtract_rows<1>(a, pitch, rows, width, x, y);
  }

  // The block's own triangle, as a lower one by the choice of its first entry and its strides.
  JRX_INLINE static void solve_corner(Triangle triangle, const T* a, int64_t pitch, int rows,
                                      T* x) {
    const int64_t step = triangle.lower ? 1 : -1, line = step * pitch;
    const int64_t down = triangle.transposed ? step : line, across = step + line - down;
    if (!triangle.lower) a += (rows - 1) * (pitch + 1), x += rows - 1;
    T solved[kBlock];
    JRX_UNROLL
    for (int i = 0; i < kBlock; ++i) {
      if (i == rows) break;
      T sum = x[i * step];
      JRX_UNROLL
      for (int k = 0; k < i; ++k) sum -= a[i * down + k * across] * solved[k];
      x[i * step] = solved[i] = triangle.unit ? sum : sum * (1 / a[i * (down + across)]);
    }
  }
};

}  // namespace jrx::cpu::JRX_ISA
