// The cofactors, which are the gradient of a determinant.
//
// For nearly every matrix they are the determinant times the transposed inverse, from one of the
// SIMD kernels. Where only the determinant leaves the range, those kernels get a scaled copy. A
// matrix that is singular, or has entries at the ends of the range, is eliminated again by itself:
// with complete pivoting, which no scaling of its rows or columns misleads, and in a type with more
// exponents.
#include "cpu/det/cofactors.h"

#include <algorithm>
#include <cmath>
#include <complex>
#include <limits>
#include <numeric>
#include <utility>
#include <vector>

#include "cpu/dispatch.h"
#include "cpu/ranges.h"
#include "cpu/workspace.h"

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
template <class Precise>
class CompleteElimination {
 public:
  static size_t bytes(size_t n) { return n * n * sizeof(Precise) + 2 * n * sizeof(int); }

  CompleteElimination(int n, void* scratch)
      : n_(n),
        entries_(static_cast<Precise*>(scratch)),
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
    const Precise s = at(last, last);
    for (int i = 0; i < n_; ++i) {
      for (int j = 0; j < n_; ++j) {
        const Precise x = i < last ? at(i, last) : Precise(-1),
                      y = j < last ? at(last, j) : Precise(1);
        const Precise entry = (i < last && j < last ? s * at(i, j) : Precise(0)) - x * y;
        cofactors[rows_[j] * n_ + columns_[i]] =
            static_cast<E>(times_power_of_two(entry * mantissa_, exponent_));
      }
    }
  }

 private:
  Precise& at(int i, int j) const { return entries_[i * n_ + j]; }

  // Brings the largest entry that is left to (k, k), unless all are zero.
  bool raise_pivot(int k) {
    auto best = size_of_entry(Precise(0));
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
    const Precise pivot = std::exchange(at(k, k), Precise(1));
    Precise* const top = &at(k, 0);
    for (int i = 0; i < n_; ++i) {
      if (i == k) continue;
      Precise* const row = &at(i, 0);
      const Precise entry = std::exchange(row[k], Precise(0));
      const Precise multiple =
          entry == pivot ? Precise(1) : entry / pivot;  // so that equal rows cancel
      for (int j = 0; j < n_; ++j) row[j] -= multiple * top[j];
    }
    const Precise reciprocal = Precise(1) / pivot;
    for (int j = 0; j < n_; ++j) top[j] *= reciprocal;
  }

  const int n_;
  Precise* const entries_;
  int* const rows_;  // where each came from
  int* const columns_;
  Precise mantissa_ = 1;  // of det B, with the sign of the exchanges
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

// What a matrix still needs.
enum class Remedy : char { kNone, kScaling, kCompletePivoting };

// Turns a transposed inverse into the cofactors, or says why it cannot.
template <class R, class E>
Remedy scale_inverse(const E* matrix, E det, E* inverse, int count) {
  using Limits = std::numeric_limits<R>;
  const R size = size_of_entry(det);
  if (size < Limits::min() || size > Limits::max()) {
    return exceeds(inverse, count, Limits::max()) ? Remedy::kCompletePivoting : Remedy::kScaling;
  }
  for (int i = 0; i < count; ++i) inverse[i] *= det;
  // With huge entries, even the largest entries of the inverse may underflow.
  const bool trusted = std::isnan(size) || (!exceeds(inverse, count, Limits::max()) &&
                                            !exceeds(matrix, count, std::sqrt(Limits::max())));
  return trusted ? Remedy::kNone : Remedy::kCompletePivoting;
}

// Takes a problem that has its determinants and transposed inverses, and leaves the cofactors.
template <class R, class E, class Precise>
class Finisher {
 public:
  Finisher(const DetProblem& problem, const Pool& pool)
      : problem_(problem), pool_(pool), n_(problem.n), count_(n_ * n_), remedies_(problem.batch) {}

  void run() {
    const E* const dets = static_cast<const E*>(problem_.det);
    for_each(problem_.batch, [&](int64_t i) {
      remedies_[i] = scale_inverse<R>(matrix(i), dets[i], result(i), count_);
    });
    const std::vector<int64_t> to_scale = needing(Remedy::kScaling);
    const size_t at_once = divide_up(kCopyBytes, count_ * int64_t{sizeof(E)});
    for (size_t first = 0; first < to_scale.size(); first += at_once) {
      by_scaling(&to_scale[first], std::min(at_once, to_scale.size() - first));
    }
    by_complete_pivoting(needing(Remedy::kCompletePivoting));
  }

 private:
  using Limits = std::numeric_limits<R>;
  using PreciseReal = decltype(size_of_entry(Precise()));

  // The scaled copies of one round stay in cache.
  static constexpr int64_t kCopyBytes = 1 << 20;

  const E* matrix(int64_t i) const { return static_cast<const E*>(problem_.matrices) + i * count_; }
  E* result(int64_t i) const { return static_cast<E*>(problem_.inverse) + i * count_; }

  std::vector<int64_t> needing(Remedy remedy) const {
    std::vector<int64_t> found;
    const auto begin = remedies_.begin(), end = remedies_.end();
    for (auto at = begin; (at = std::find(at, end, remedy)) != end; ++at)
      found.push_back(at - begin);
    return found;
  }

  // Calls body(worker, i) for each i below `units`.
  template <class Body>
  void share(int workers, int64_t units, const Body& body) const {
    for_ranges(pool_, workers, units, [&](int worker, int64_t begin, int64_t end) {
      with_underflow(Underflow::kGradual, [&] {
        for (int64_t i = begin; i < end; ++i) body(worker, i);
      });
    });
  }

  // Calls body(i), which makes a few passes over one matrix.
  template <class Body>
  void for_each(int64_t units, const Body& body) const {
    const int64_t cycles = units * (count_ * sizeof(E) / 4 + 16);
    share(workers_for(cycles, units, pool_), units, [&](int, int64_t i) { body(i); });
  }

  // Scales the rows so that each determinant is near one. Both it and the inverse are computed
  // anew, because their errors cancel only if they come from one elimination.
  void by_scaling(const int64_t* chosen, int64_t batch) {
    const Workspace arrays(2, batch * count_ * sizeof(E));
    E* const copies = static_cast<E*>(arrays.of(0));
    E* const inverses = static_cast<E*>(arrays.of(1));
    std::vector<R> logs(batch);
    std::vector<E> dets(batch);
    DetProblem measuring{problem_.dtype, batch, n_, copies}, inverting = measuring;
    measuring.logabsdet = logs.data();
    inverting.det = dets.data();
    inverting.inverse = inverses;
    inverting.transposed = true;

    const auto exponent_of = [&](int64_t k) {
      return std::isfinite(logs[k]) ? static_cast<int>(logs[k] / std::log(R(2))) : 0;
    };
    const auto part_of = [&](int exponent, int row) {
      return exponent / n_ + (row < std::abs(exponent % n_) ? (exponent < 0 ? -1 : 1) : 0);
    };

    for_each(batch,
             [&](int64_t k) { std::copy_n(matrix(chosen[k]), count_, copies + k * count_); });
    cpu::run(measuring, pool_);
    for_each(batch, [&](int64_t k) {
      for (int i = 0; i < n_; ++i) {
        if (!scale_exactly(copies + k * count_ + i * n_, -part_of(exponent_of(k), i))) {
          remedies_[chosen[k]] = Remedy::kCompletePivoting;
        }
      }
    });
    cpu::run(inverting, pool_);
    for_each(batch, [&](int64_t k) {
      E* const scaled = inverses + k * count_;
      if (std::isnan(size_of_entry(dets[k])) ||
          scale_inverse<R>(copies + k * count_, dets[k], scaled, count_) != Remedy::kNone) {
        remedies_[chosen[k]] = Remedy::kCompletePivoting;
      }
      const int exponent = exponent_of(k), reach = 3 * Limits::max_exponent;
      for (int i = 0; i < n_; ++i) {
        const int of_others = std::clamp(exponent - part_of(exponent, i), -reach, reach);
        const PreciseReal factor = std::ldexp(PreciseReal(1), of_others);
        std::transform(scaled + i * n_, scaled + (i + 1) * n_, result(chosen[k]) + i * n_,
                       [&](E entry) { return static_cast<E>(Precise(entry) * factor); });
      }
    });
  }

  // Multiplies a row by 2^exponent. Returns whether that lost nothing.
  bool scale_exactly(E* row, int exponent) const {
    const R factor = std::ldexp(R(1), exponent), back = 1 / factor;
    R lost = 0;  // a select of this width vectorises
    for (int j = 0; j < n_; ++j) {
      const E entry = std::exchange(row[j], row[j] * factor);
      lost = row[j] * back == entry ? lost : 1;
    }
    return lost == 0;
  }

  void by_complete_pivoting(const std::vector<int64_t>& chosen) const {
    const int64_t batch = chosen.size();
    if (batch == 0) return;
    count_call(DetKernel::kComplete);
    const int workers = workers_for(batch * count_ * (n_ + 16), batch, pool_);
    const Workspace scratch(workers, CompleteElimination<Precise>::bytes(n_));
    share(workers, batch, [&](int worker, int64_t k) {
      CompleteElimination<Precise>(n_, scratch.of(worker))
          .run(matrix(chosen[k]), result(chosen[k]));
    });
  }

  const DetProblem& problem_;
  const Pool& pool_;
  const int n_, count_;
  std::vector<Remedy> remedies_;
};

}  // namespace

void run_cofactors(const DetProblem& problem, const Pool& pool) {
  const Workspace dets(1, problem.det ? 0 : problem.batch * size_of(problem.dtype));
  DetProblem inverting = problem;
  inverting.cofactors = false;
  inverting.det = problem.det ? problem.det : dets.of(0);
  cpu::run(inverting, pool);

  using std::complex;
  switch (problem.dtype) {
    case Dtype::kF32:
      return Finisher<float, float, double>(inverting, pool).run();
    case Dtype::kF64:
      return Finisher<double, double, long double>(inverting, pool).run();
    case Dtype::kC64:
      return Finisher<float, complex<float>, complex<double>>(inverting, pool).run();
    default:
      return Finisher<double, complex<double>, complex<long double>>(inverting, pool).run();
  }
}

}  // namespace jrx::cpu
