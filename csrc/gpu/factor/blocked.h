// Factors and solves with matrices that stay in global memory.
//
// Both recur on halves, on the host, so nearly all the arithmetic is in large matrix products. Rows
// never move: a list for each matrix has their order. Every entry takes its steps one after
// another, as in a tile, so equal rows still cancel exactly.
#pragma once

#include "gpu/factor/balance.h"
#include "gpu/runtime/grids.h"
#include "numeric/determinant.h"

namespace jrx::gpu {

// One object for each matrix of a batch.
template <class T>
struct Strided {
  T* first;
  int64_t stride;  // in bytes

  JRX_DEVICE T* of(int64_t matrix) const {
    return reinterpret_cast<T*>(reinterpret_cast<char*>(first) + matrix * stride);
  }
};

// The matrices of a batch, from some row and column on.
template <class E>
struct Submatrices {
  Strided<E> entries;
  Strided<int> order;
  int pitch;

  Submatrices from(int row, int column) const {
    return {{entries.first + column, entries.stride}, {order.first + row, order.stride}, pitch};
  }

  JRX_DEVICE Permuted<E, int> of(int64_t matrix) const {
    return {entries.of(matrix), pitch, order.of(matrix)};
  }
};

// What an LU factorisation keeps between its launches.
template <class E>
struct Progress {
  Determinant<E> det;
  Scale scale;
  int is_careful;
};

template <class E>
struct LuBatch {
  int n;
  Submatrices<E> factors;
  Strided<Progress<E>> progress;
  Strided<int16_t> exponents;
};

// Enqueues the kernels for one batch. After a failure it enqueues no more.
template <class E>
class Blocked {
 public:
  Blocked(int64_t batch, const Limits& limits, void* stream)
      : batch_(batch), limits_(limits), stream_(stream) {}

  const Status& status() const { return status_; }

  // Replaces the matrices by their factors, as gpu/factor/lu.h has them.
  void factor(const LuBatch<E>& lu) { factor(lu, 0, lu.n); }

  // Solves with L and then U, or if `transposed` with U' and then L'. `x` is n by `count`.
  void solve(Submatrices<E> factors, int n, bool transposed, Submatrices<E> x, int count) {
    substitute({factors, n, transposed, true}, x, count);
    substitute({factors, n, transposed, false}, x, count);
  }

  // For a kernel whose blocks count from `arguments.first_block`.
  template <class Arguments>
  void launch(void (*kernel)(Arguments), Grid of_one_matrix, Arguments arguments) {
    of_one_matrix.blocks *= batch_;
    if (!status_.ok()) return;
    static_cast<void>(status_ =
                          launch_in_grids(kernel, of_one_matrix, limits_, stream_, arguments));
  }

  struct Triangle {
    Submatrices<E> factors;
    int n;
    bool transposed, forward;
  };

  // c -= a b, where c is `rows` by `columns`. If `transposed`, `a` holds the transpose.
  struct Product {
    Submatrices<E> a, b, c;
    int rows, columns, depth;
    bool transposed;
  };

 private:
  static constexpr int kMaxTriangle = sizeof(E) == 16 ? 16 : 32;

  // The largest power of two below n.
  static int first_half(int n) { return 1 << (31 - __builtin_clz(n - 1)); }

  // The columns from k on, in the rows from k on.
  void factor(const LuBatch<E>& lu, int k, int width) {
    if (factor_leaf(lu, k, width)) return;
    const int half = first_half(width), next = k + half;
    const auto at = [&](int row, int column) { return lu.factors.from(row, column); };
    factor(lu, k, half);
    substitute({at(k, k), half, false, true}, at(k, next), width - half);
    subtract({at(next, k), at(k, next), at(next, next), lu.n - next, width - half, half, false});
    factor(lu, next, width - half);
  }

  void substitute(Triangle triangle, Submatrices<E> x, int count) {
    const auto [factors, n, transposed, forward] = triangle;
    if (n <= kMaxTriangle) return substitute_leaf(triangle, x, count);
    const int half = first_half(n);
    const int early = forward ? 0 : half, late = forward ? half : 0;
    const int solved = forward ? half : n - half;
    const auto between = transposed ? factors.from(early, late) : factors.from(late, early);
    substitute({factors.from(early, early), solved, transposed, forward}, x.from(early, 0), count);
    subtract({between, x.from(early, 0), x.from(late, 0), n - solved, count, solved, transposed});
    substitute({factors.from(late, late), n - solved, transposed, forward}, x.from(late, 0), count);
  }

  // Declines, in leaves.hip, if the columns do not fit a block's registers.
  bool factor_leaf(const LuBatch<E>& lu, int k, int width);
  void substitute_leaf(Triangle triangle, Submatrices<E> x, int count);
  void subtract(Product product);  // in products.hip

  const int64_t batch_;
  const Limits& limits_;
  void* const stream_;
  Status status_;
};

}  // namespace jrx::gpu
