// The cofactors of the matrices for which another kernel has left NaN: those that are singular, or
// have entries at the ends of the range. Only they pay for it.
//
// The method is that of cpu/det/cofactors.cc: Gauss-Jordan elimination with complete pivoting,
// which never divides by the last pivot. Here nothing is exchanged, and each entry has an exponent
// of its own. The mantissas lie in the workspace, and the exponents in the result's buffer.
#include <algorithm>

#include "gpu/det/kernels.h"
#include "gpu/wave/team.h"
#include "numeric/balance.h"
#include "numeric/determinant.h"

namespace jrx::gpu {
namespace {

// mantissa 2^exponent, where the mantissa's larger part is in [1, 2) or zero.
template <class E>
struct Extended {
  static constexpr int kOfZero = -(1 << 26);  // the exponent of zero

  E mantissa;
  int exponent;

  JRX_DEVICE static Extended of(E x, int exponent = 0) {
    const int own = entry_exponent(x);
    return {shifted(x, -own), own == kExponentOfZero ? kOfZero : exponent + own};
  }

  // Rises with the size.
  JRX_DEVICE int rank() const {
    return 16 * exponent + static_cast<int>(16 * largest_part(mantissa));
  }

  JRX_DEVICE Extended operator-() const { return {-mantissa, exponent}; }
  JRX_DEVICE Extended operator*(Extended b) const {
    return of(mantissa * b.mantissa, exponent + b.exponent);
  }

  JRX_DEVICE Extended less_product(Extended a, Extended b) const {
    const int of_product = a.exponent + b.exponent, top = larger(exponent, of_product);
    return of(subtract_product(shifted(mantissa, exponent - top),
                               shifted(a.mantissa, of_product - top), b.mantissa),
              top);
  }
};

template <class E, int kThreads>
class CompleteElimination {
  using X = Extended<E>;
  using Block = Team<kThreads>;
  using Word __attribute__((may_alias)) = int;
  static constexpr int kAcross = kThreads / 8;
  static constexpr int16_t kWaiting = -1;

 public:
  static constexpr int lds_bytes(int n) { return sizeof(typename Block::Mailbox) + 2 * n * 2; }

  JRX_DEVICE static Block block() { return Block(&lds_as<typename Block::Mailbox>()); }

  JRX_DEVICE CompleteElimination(int n, E* mantissas, E* result)
      : n_(n), mantissas_(mantissas), result_(result) {}

  JRX_DEVICE void run(const E* matrix) {
    bool is_sound = true;
    for_entries([&](int i, int j) { is_sound &= is_finite(matrix[i * n_ + j]); });
    if (block().any(!is_sound)) return;
    for_entries([&](int i, int j) { put(i, j, X::of(matrix[i * n_ + j])); });
    for_lines([&](int i) { column_of()[i] = row_of()[i] = kWaiting; });

    X det = X::of(E(1));  // of the leading block
    JRX_NO_UNROLL
    for (int k = 1; choose_pivot(), k < n_; ++k) {
      const X pivot = at(row_, column_);
      if (pivot.exponent == X::kOfZero) return for_entries([&](int i, int j) { out(i, j) = E(0); });
      det = det * pivot;
      eliminate(pivot);
    }
    store_cofactors(is_odd() ? -det : det);
  }

 private:
  // The column of each row's pivot, and the row of each column's.
  JRX_DEVICE int16_t* column_of() const {
    return reinterpret_cast<int16_t*>(dynamic_lds() + lds_bytes(0));
  }
  JRX_DEVICE int16_t* row_of() const { return column_of() + n_; }

  JRX_DEVICE E& out(int i, int j) const { return result_[i * n_ + j]; }
  JRX_DEVICE X at(int i, int j) const {
    return {mantissas_[i * n_ + j], reinterpret_cast<Word*>(result_)[i * n_ + j]};
  }
  JRX_DEVICE void put(int i, int j, X x) const {
    mantissas_[i * n_ + j] = x.mantissa;
    reinterpret_cast<Word*>(result_)[i * n_ + j] = x.exponent;
  }

  // Each of these starts with a barrier.
  template <class Body>
  JRX_DEVICE void for_lines(Body body) const {
    __syncthreads();
    JRX_NO_UNROLL
    for (int i = this_thread(); i < n_; i += kThreads) body(i);
  }

  template <class Body>
  JRX_DEVICE void for_entries(Body body) const {
    __syncthreads();
    JRX_NO_UNROLL
    for (int i = this_thread() / kAcross; i < n_; i += kThreads / kAcross) {
      JRX_NO_UNROLL
      for (int j = this_thread() % kAcross; j < n_; j += kAcross) body(i, j);
    }
  }

  JRX_DEVICE void choose_pivot() {
    int best = INT32_MIN, place = 0;
    for_entries([&](int i, int j) {
      if (column_of()[i] != kWaiting || row_of()[j] != kWaiting) return;
      if (const int rank = at(i, j).rank(); rank > best) best = rank, place = i * kMaxGpuOrder + j;
    });
    place = block().reduce(best == block().reduce(best, Larger{}) ? place : 0, Larger{});
    row_ = place / kMaxGpuOrder, column_ = place % kMaxGpuOrder;
    if (this_thread() == 0) column_of()[row_] = column_, row_of()[column_] = row_;
  }

  JRX_DEVICE void eliminate(X given) const {
    const Pivot<E> pivot = Determinant<E>().absorb(given.mantissa);
    const auto divided = [&](X x) {
      return X::of(pivot.divide(x.mantissa), x.exponent - given.exponent);
    };
    for_lines([&](int i) { put(i, column_, -divided(at(i, column_))); });
    for_entries([&](int i, int j) {
      if (i != row_ && j != column_) put(i, j, at(i, j).less_product(-at(i, column_), at(row_, j)));
    });
    for_lines([&](int j) { put(row_, j, divided(j == column_ ? X::of(E(1)) : at(row_, j))); });
  }

  // Whether the pivots' columns are an odd permutation of their rows.
  JRX_DEVICE bool is_odd() const {
    int inversions = 0;
    for_entries([&](int i, int j) { inversions += i < j && column_of()[i] > column_of()[j]; });
    return block().sum(inversions) & 1;
  }

  // The matrix is now [B^-1 x; y s], and its adjugate is det B [s B^-1 - x y, -x; y, 1].
  JRX_DEVICE void store_cofactors(X det) const {
    const X s = at(row_, column_);
    for_entries([&](int i, int j) {
      if (i == row_ || j == column_) return;
      put(i, j, (s * at(i, j)).less_product(at(i, column_), at(row_, j)));
    });
    for_entries([&](int i, int j) {
      const X entry = det * (j != column_ ? at(i, j) : i != row_ ? -at(i, j) : X::of(E(1)));
      mantissas_[i * n_ + j] = shifted(entry.mantissa, entry.exponent);
    });
    for_entries([&](int i, int j) { out(row_of()[j], column_of()[i]) = mantissas_[i * n_ + j]; });
  }

  const int n_;
  E* const mantissas_;
  E* const result_;
  int row_ = 0, column_ = 0;  // of the pivot
};

struct Arguments : DetArguments {
  int each;  // the matrices that a block looks after, one a thread
};

template <class E, int kThreads>
__global__ void __launch_bounds__(kThreads) det_complete(Arguments arguments) {
  using Elimination = CompleteElimination<E, kThreads>;
  const DetProblem& problem = arguments.problem;
  const int n = problem.n, thread = threadIdx.x;
  const int64_t first = arguments.block() * arguments.each;
  E* const results = static_cast<E*>(problem.inverse);
  int waiting = -1;
  if (thread < arguments.each && first + thread < problem.batch) {
    const E corner = results[(first + thread) * n * n];
    if (!(corner == corner)) waiting = thread;
  }
  JRX_NO_UNROLL
  for (int next; (next = wave_broadcast(Elimination::block().reduce(waiting, Larger{}), 0)) >= 0;) {
    if (thread == next) waiting = -1;
    const int64_t offset = (first + next) * n * n;
    Elimination(n, static_cast<E*>(problem.workspace) + offset, results + offset)
        .run(static_cast<const E*>(problem.matrices) + offset);
  }
}

template <class E, int kThreads>
Status launch_blocks(const DetProblem& problem, const Limits& limits, void* stream) {
  const int each = std::clamp(4096 / (problem.n * problem.n), 1, kThreads);
  const Grid grid{divide_up(problem.batch, each), kThreads,
                  CompleteElimination<E, kThreads>::lds_bytes(problem.n)};
  return launch_in_grids(det_complete<E, kThreads>, grid, limits, stream,
                         Arguments{{problem}, each});
}

}  // namespace

Status launch_det_complete(const DetProblem& problem, const Limits& limits, void* stream) {
  return visit_matrix_type(problem.dtype, [&](auto tag) {
    using E = typename decltype(tag)::Type;
    return (problem.n <= 32 ? launch_blocks<E, 64> : launch_blocks<E, 256>)(problem, limits,
                                                                            stream);
  });
}

}  // namespace jrx::gpu
