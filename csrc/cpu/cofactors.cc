// The cofactors, which are the gradient of a determinant.
//
// For nearly every matrix they are the determinant times the transposed inverse, from one of the
// SIMD kernels. A matrix that is singular, or at the ends of the range, is eliminated again by
// itself: with complete pivoting, which no scaling of its rows or columns misleads, and in a type
// with more exponents.
#include "cpu/cofactors.h"

#include <algorithm>
#include <cmath>
#include <complex>
#include <limits>
#include <numeric>
#include <utility>

#include "cpu/kernels.h"
#include "cpu/ranges.h"
#include "cpu/workspace.h"
#include "plan/census.h"

namespace jrx::cpu {
namespace {

template <class R>
R size_of_entry(R x) {
  return std::abs(x);
}

template <class R>
R size_of_entry(std::complex<R> z) {
  return std::abs(z.real()) + std::abs(z.imag());
}

template <class R>
R times_power_of_two(R x, int exponent) {
  return std::ldexp(x, exponent);
}

template <class R>
std::complex<R> times_power_of_two(std::complex<R> z, int exponent) {
  return {std::ldexp(z.real(), exponent), std::ldexp(z.imag(), exponent)};
}

// Gauss-Jordan elimination that never divides by the last pivot. With B as the leading block of
// [B u; v d], it leaves [B^-1 x; y s], where x = B^-1 u, y = -v B^-1 and s = d - v B^-1 u. Then
//
//   adjugate = det B [s B^-1 - x y, -x; y, 1]
template <class Wide>
class CompleteElimination {
 public:
  static size_t bytes(size_t n) { return n * n * sizeof(Wide) + 2 * n * sizeof(int); }

  CompleteElimination(int n, void* scratch)
      : n_(n),
        entries_(static_cast<Wide*>(scratch)),
        rows_(reinterpret_cast<int*>(entries_ + n * n)),
        columns_(rows_ + n) {}

  template <class E>
  void run(const E* matrix, E* cofactors) {
    std::copy_n(matrix, n_ * n_, entries_);
    std::iota(rows_, rows_ + n_, 0);
    std::iota(columns_, columns_ + n_, 0);
    const int last = n_ - 1;
    for (int k = 0; k < last; ++k) {
      if (!raise_pivot(k)) return void(std::fill_n(cofactors, n_ * n_, E(0)));
      eliminate(k);
    }
    const Wide s = at(last, last);
    for (int i = 0; i < n_; ++i) {
      for (int j = 0; j < n_; ++j) {
        const Wide x = i < last ? at(i, last) : Wide(-1), y = j < last ? at(last, j) : Wide(1);
        const Wide entry = (i < last && j < last ? s * at(i, j) : Wide(0)) - x * y;
        cofactors[rows_[j] * n_ + columns_[i]] =
            static_cast<E>(times_power_of_two(entry * mantissa_, exponent_));
      }
    }
  }

 private:
  Wide& at(int i, int j) const { return entries_[i * n_ + j]; }

  // Brings the largest entry that is left to (k, k), unless all are zero.
  bool raise_pivot(int k) {
    auto best = size_of_entry(Wide(0));
    int row = k, column = k;
    for (int i = k; i < n_; ++i) {
      for (int j = k; j < n_; ++j) {
        if (const auto size = size_of_entry(at(i, j)); size > best)
          best = size, row = i, column = j;
      }
    }
    for (int j = 0; j < n_; ++j) std::swap(at(k, j), at(row, j));
    for (int i = 0; i < n_; ++i) std::swap(at(i, k), at(i, column));
    std::swap(rows_[k], rows_[row]);
    std::swap(columns_[k], columns_[column]);

    int exponent;
    mantissa_ *= (row == k) == (column == k) ? at(k, k) : -at(k, k);
    std::frexp(size_of_entry(mantissa_), &exponent);
    mantissa_ = times_power_of_two(mantissa_, -exponent);
    exponent_ += exponent;
    return best > 0;
  }

  void eliminate(int k) {
    const Wide pivot = std::exchange(at(k, k), Wide(1));
    Wide* const top = &at(k, 0);
    for (int i = 0; i < n_; ++i) {
      if (i == k) continue;
      Wide* const row = &at(i, 0);
      const Wide entry = std::exchange(row[k], Wide(0));
      const Wide multiple = entry == pivot ? Wide(1) : entry / pivot;  // so that equal rows cancel
      for (int j = 0; j < n_; ++j) row[j] -= multiple * top[j];
    }
    const Wide reciprocal = Wide(1) / pivot;
    for (int j = 0; j < n_; ++j) top[j] *= reciprocal;
  }

  const int n_;
  Wide* const entries_;
  int* const rows_;  // where each came from
  int* const columns_;
  Wide mantissa_ = 1;  // of det B, with the sign of the exchanges
  int exponent_ = 0;
};

// Whether a real or imaginary part is NaN, or larger than `bound`.
template <class R, class E>
bool exceeds(const E* entries, int count, R bound) {
  const R* const parts = reinterpret_cast<const R*>(entries);
  R found = 0;  // a select of this width vectorises
  for (int64_t i = 0; i < count * int64_t{sizeof(E) / sizeof(R)}; ++i) {
    found = std::abs(parts[i]) <= bound ? found : 1;
  }
  return found != 0;
}

// Turns a transposed inverse into the cofactors. Returns whether they are to be trusted.
template <class R, class E>
bool scale_inverse(const E* matrix, E det, E* inverse, int count) {
  using Limits = std::numeric_limits<R>;
  for (int i = 0; i < count; ++i) inverse[i] *= det;
  const R size = size_of_entry(det);
  // With huge entries, even the largest entries of the inverse may underflow.
  return std::isnan(size) || (size >= Limits::min() && !exceeds(inverse, count, Limits::max()) &&
                              !exceeds(matrix, count, std::sqrt(Limits::max())));
}

template <class R, class E, class Wide>
void finish(const DetProblem& problem, const Pool& pool) {
  const int n = problem.n, count = n * n;
  const E* const matrices = static_cast<const E*>(problem.matrices);
  const E* const dets = static_cast<const E*>(problem.det);
  E* const results = static_cast<E*>(problem.inverse);
  const Workspace flags(1, problem.batch);
  bool* const is_done = static_cast<bool*>(flags.of(0));

  // Calls body(worker, index, offset) for each matrix.
  const auto for_matrices = [&](int workers, const auto& body) {
    for_ranges(pool, workers, problem.batch, [&](int worker, int64_t begin, int64_t end) {
      with_underflow(Underflow::kGradual, [&] {
        for (int64_t i = begin; i < end; ++i) body(worker, i, i * count);
      });
    });
  };
  const int64_t cycles = problem.batch * (count * sizeof(E) / 4 + 16);
  for_matrices(workers_for(cycles, problem.batch, pool), [&](int, int64_t i, int64_t at) {
    is_done[i] = scale_inverse<R>(matrices + at, dets[i], results + at, count);
  });

  const int64_t hard = std::count(is_done, is_done + problem.batch, false);
  if (hard == 0) return;
  count_call(Kernel::kDetComplete);
  const int workers = workers_for(hard * count * (n + 16), hard, pool);
  const Workspace scratch(workers, CompleteElimination<Wide>::bytes(n));
  for_matrices(workers, [&](int worker, int64_t i, int64_t at) {
    if (is_done[i]) return;
    CompleteElimination<Wide>(n, scratch.of(worker)).run(matrices + at, results + at);
  });
}

}  // namespace

void run_cofactors(const DetProblem& problem, const Pool& pool) {
  if (problem.batch == 0) return;
  const Workspace dets(1, problem.det ? 0 : problem.batch * size_of(problem.dtype));
  DetProblem inverting = problem;
  inverting.det = problem.det ? problem.det : dets.of(0);
  active_instruction_set().det(inverting, pool);

  using std::complex;
  switch (problem.dtype) {
    case Dtype::kF32:
      return finish<float, float, double>(inverting, pool);
    case Dtype::kF64:
      return finish<double, double, long double>(inverting, pool);
    case Dtype::kC64:
      return finish<float, complex<float>, complex<double>>(inverting, pool);
    case Dtype::kC128:
      return finish<double, complex<double>, complex<long double>>(inverting, pool);
  }
}

}  // namespace jrx::cpu
