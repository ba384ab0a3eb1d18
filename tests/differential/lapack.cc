#include "lapack.h"

#include <numeric>
#include <utility>

namespace jrx::differential {
namespace {

// A real matrix is a complex one whose imaginary parts stay zero.
template <class R>
struct Unblocked {
  using Number = std::complex<R>;

  static void subtract_multiple(Number* row, Number multiple, const Number* other, int count) {
    for (int j = 0; j < count; ++j) row[j] -= multiple * other[j];
  }

  static Lu getf2(const Dense& matrix) {
    Grid<Number> a(matrix);
    const int n = a.columns;
    std::vector<int> pivots(n);
    for (int k = 0; k < n; ++k) {
      int& source = pivots[k] = k;
      for (int i = k + 1; i < a.rows; ++i) {
        if (magnitude(a(i, k)) > magnitude(a(source, k))) source = i;
      }
      for (int j = 0; j < n; ++j) std::swap(a(k, j), a(source, j));
      if (a(k, k) == R{0}) continue;
      const Number reciprocal = R{1} / a(k, k);
      for (int i = k + 1; i < a.rows; ++i) {
        a(i, k) *= reciprocal;
        subtract_multiple(&a(i, k) + 1, a(i, k), &a(k, k) + 1, n - k - 1);
      }
    }
    return {Dense(a), pivots};
  }

  static std::optional<Dense> potf2(const Dense& matrix) {
    Grid<Number> a(matrix);
    const int n = a.rows;
    for (int k = 0; k < n; ++k) {
      for (int i = 0; i < k; ++i) {
        subtract_multiple(&a(k, k), std::conj(a(i, k)), &a(i, k), n - k);
        a(k, i) = 0;
      }
      if (!(a(k, k).real() > 0)) return std::nullopt;
      const R root = std::sqrt(a(k, k).real());
      a(k, k) = root;
      for (int j = k + 1; j < n; ++j) a(k, j) *= 1 / root;
    }
    return adjoint(Dense(a));
  }

  static Dense trsm(const Factor& triangle, const Dense& sides) {
    const Grid<Number> t(triangle.matrix);
    Grid<Number> x(sides);
    const int n = t.rows;
    const auto row = [&](int step) {
      return triangle.shape == Factor::kLower ? step : n - 1 - step;
    };
    for (int step = 0; step < n; ++step) {
      const int k = row(step);
      const Number reciprocal = R{1} / t(k, k);
      for (int j = 0; j < x.columns; ++j) x(k, j) *= reciprocal;
      for (int later = step + 1; later < n; ++later) {
        subtract_multiple(&x(row(later), 0), t(row(later), k), &x(k, 0), x.columns);
      }
    }
    return Dense(x);
  }

  static constexpr Lapack kRoutines{getf2, potf2, trsm};
};

}  // namespace

Dense Lu::lower() const {
  return {factors.rows, factors.rows,
          [&](int i, int j) { return i > j ? factors(i, j) : Exact(i == j); }};
}

Dense Lu::upper() const {
  return {factors.rows, factors.rows, [&](int i, int j) { return i > j ? 0 : factors(i, j); }};
}

std::vector<int> permutation_of(const std::vector<int>& exchanges) {
  const int n = exchanges.size();
  std::vector<int> order(n);
  std::iota(order.begin(), order.end(), 0);
  for (int i = 0; i < n; ++i) {
    if (0 <= exchanges[i] && exchanges[i] < n) std::swap(order[i], order[exchanges[i]]);
  }
  return order;
}

const Lapack& Lapack::of(const Floats& format) {
  return format.bytes == 4 ? Unblocked<float>::kRoutines : Unblocked<double>::kRoutines;
}

const Lapack& Lapack::exact() { return Unblocked<Exact>::kRoutines; }

Dense Lapack::solve(const System& system, Dense sides) const {
  for (const Factor& factor : system) {
    if (factor.shape == Factor::kFull) {
      const Lu found = lu(factor.matrix);
      sides = solve({{Factor::kLower, found.lower()}, {Factor::kUpper, found.upper()}},
                    rows_of(sides, permutation_of(found.pivots)));
    } else {
      sides = substitute(factor, sides);
    }
  }
  return sides;
}

}  // namespace jrx::differential
