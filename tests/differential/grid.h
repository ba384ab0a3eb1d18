// Rectangular matrices for the oracles.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "matrix.h"

namespace jrx::differential {

template <class T>
struct Grid {
  Grid(int height, int width) : rows(height), columns(width), entries(height * width) {}

  template <class Entry>
  Grid(int height, int width, const Entry& entry) : Grid(height, width) {
    for (int i = 0; i < rows; ++i) {
      for (int j = 0; j < columns; ++j) (*this)(i, j) = T(entry(i, j));
    }
  }

  template <class Other>
  explicit Grid(const Grid<Other>& other) : Grid(other.rows, other.columns, other) {}

  T& operator()(int i, int j) { return entries[i * columns + j]; }
  const T& operator()(int i, int j) const { return entries[i * columns + j]; }

  bool any(bool (*test)(T)) const { return std::any_of(entries.begin(), entries.end(), test); }

  int rows, columns;
  std::vector<T> entries;
};

using Dense = Grid<ExactComplex>;

template <class R>
R magnitude(std::complex<R> z) {
  return std::abs(z.real()) + std::abs(z.imag());
}

inline bool is_nonzero(ExactComplex z) { return z != Exact{0}; }
inline bool is_nan(ExactComplex z) { return std::isnan(magnitude(z)); }
inline bool is_not_finite(ExactComplex z) { return !std::isfinite(magnitude(z)); }

inline Dense adjoint(const Dense& a) {
  return {a.columns, a.rows, [&](int i, int j) { return std::conj(a(j, i)); }};
}

inline Dense columns_of(const Dense& a, const std::vector<int>& chosen) {
  return {a.rows, int(chosen.size()), [&](int i, int j) { return a(i, chosen[j]); }};
}

inline Dense rows_of(const Dense& a, const std::vector<int>& chosen) {
  return {int(chosen.size()), a.columns, [&](int i, int j) { return a(chosen[i], j); }};
}

// `a` times `factor`, as `format` holds it without subnormal numbers.
inline Dense rounded(Dense a, const Floats& format, Exact factor = 1) {
  const Exact least = power_of_two(format.min_exponent());
  const auto round = [&](Exact x) { return std::abs(x) < least ? 0 : format.round(x); };
  for (ExactComplex& z : a.entries) z = {round(z.real() * factor), round(z.imag() * factor)};
  return a;
}

}  // namespace jrx::differential
