#include "backward_error.h"

#include <utility>

namespace jrx::differential {
namespace {

// A sum, and the sum of its terms' magnitudes.
struct Weighed {
  Weighed(ExactComplex z = 0) : value(z), size(magnitude(z)) {}

  ExactComplex value;
  Exact size;
};

// The first index with a term and the one after the last, which spares a triangle's zeros.
template <class Size>
std::pair<int, int> span_of_terms(int count, const Size& size) {
  int begin = 0, end = count;
  while (begin < end && size(begin) == 0) ++begin;
  while (begin < end && size(end - 1) == 0) --end;
  return {begin, end};
}

Grid<Weighed> weighed_product(const Dense& left, const Grid<Weighed>& right) {
  const int inner = left.columns;
  std::vector<std::pair<int, int>> spans;
  for (int i = 0; i < left.rows; ++i) {
    spans.push_back(span_of_terms(inner, [&](int k) { return magnitude(left(i, k)); }));
  }
  Grid<Weighed> sums(left.rows, right.columns);
  std::vector<Weighed> column(inner);
  for (int j = 0; j < right.columns; ++j) {
    for (int k = 0; k < inner; ++k) column[k] = right(k, j);
    const auto [begin, end] = span_of_terms(inner, [&](int k) { return column[k].size; });
    for (int i = 0; i < left.rows; ++i) {
      Exact re = 0, im = 0, size = 0;
      for (int k = std::max(begin, spans[i].first); k < std::min(end, spans[i].second); ++k) {
        const ExactComplex &a = left(i, k), &b = column[k].value;
        re += a.real() * b.real();
        size += std::abs(a.real()) * column[k].size;
        if (a.imag() == 0 && b.imag() == 0) continue;
        re -= a.imag() * b.imag();
        im += a.real() * b.imag() + a.imag() * b.real();
        size += std::abs(a.imag()) * column[k].size;
      }
      sums(i, j).value = {re, im};
      sums(i, j).size = size;
    }
  }
  return sums;
}

// One roundoff of this is a least normal number for each entry of a matrix. A kernel may flush what
// the reference keeps, and that must not show even in a total.
Exact underflow_size(const Floats& format, int n) {
  return (n + 2) * (n + 2) * power_of_two(format.min_exponent() + format.precision);
}

BackwardError error_of_entries(const Dense& wanted, const Grid<Weighed>& found,
                               const Floats& format) {
  const Exact roundoff = format.roundoff();
  BackwardError error;
  for (int i = 0; i < wanted.rows; ++i) {
    for (int j = 0; j < wanted.columns; ++j) {
      const Exact size = magnitude(wanted(i, j)) + found(i, j).size;
      error.add(magnitude(wanted(i, j) - found(i, j).value) / (roundoff * size), i, j);
    }
  }
  return error;
}

BackwardError error_of_columns(const Dense& a, const Dense& sides, const Dense& solutions,
                               const Floats& format) {
  const Grid<Weighed> found = weighed_product(a, Grid<Weighed>(solutions));
  const int n = a.rows;
  Exact entries = 0;
  for (const ExactComplex& entry : a.entries) entries += magnitude(entry);

  BackwardError error;
  for (int j = 0; j < sides.columns; ++j) {
    Exact residual = 0, size = 0, underflows = entries;
    for (int i = 0; i < n; ++i) {
      residual += magnitude(sides(i, j) - found(i, j).value);
      size += magnitude(sides(i, j)) + found(i, j).size;
      underflows += 1 + magnitude(solutions(i, j));
    }
    size += underflows * underflow_size(format, n);
    error.add(residual / (format.roundoff() * size), 0, j);
  }
  return error;
}

}  // namespace

void BackwardError::add(Exact error, int i, int j) {
  squares += error * error;
  if (error > worst || std::isnan(error)) worst = error, row = i, column = j;
}

Dense product(const Dense& left, const Dense& right) {
  const Grid<Weighed> sums = weighed_product(left, Grid<Weighed>(right));
  return {sums.rows, sums.columns, [&](int i, int j) { return sums(i, j).value; }};
}

// A quotient that underflows loses its divisor's worth, here and below.
BackwardError error_of_factors(const Dense& a, const Dense& left, const Dense& right,
                               const Floats& format) {
  Grid<Weighed> sums = weighed_product(left, Grid<Weighed>(right));
  const Exact underflow = underflow_size(format, a.rows);
  for (int i = 0; i < a.rows; ++i) {
    for (int j = 0; j < a.rows; ++j) {
      sums(i, j).size += underflow * (1 + magnitude(i > j ? right(j, j) : left(i, i)));
    }
  }
  return error_of_entries(a, sums, format);
}

BackwardError error_of_solutions(const System& system, const Dense& sides, const Dense& solutions,
                                 const Floats& format) {
  if (system[0].shape == Factor::kFull) {
    return error_of_columns(system[0].matrix, sides, solutions, format);
  }
  Grid<Weighed> sums(solutions);
  const Exact underflow = underflow_size(format, sides.rows);
  for (auto triangle = system.rbegin(); triangle != system.rend(); ++triangle) {
    sums = weighed_product(triangle->matrix, sums);
    for (int i = 0; i < sums.rows; ++i) {
      const Exact lost = underflow * (1 + magnitude(triangle->matrix(i, i)));
      for (int j = 0; j < sums.columns; ++j) sums(i, j).size += lost;
    }
  }
  return error_of_entries(sides, sums, format);
}

}  // namespace jrx::differential
