// Random matrices of the kinds that docs/accuracy.md makes promises about.
#pragma once

#include <complex>
#include <string>
#include <vector>

#include "array.h"
#include "random.h"

namespace jrx::differential {

using ExactComplex = std::complex<Exact>;

// Entry (i, j) is unscaled(i, j) * rows[i] * columns[j].
struct Matrix {
  // kInfinitePivot stands first in a matrix that is otherwise plain. kInfinite may be anywhere.
  enum class Defect { kNone, kSingular, kNaN, kInfinite, kInfinitePivot };

  int n;
  bool is_complex;
  std::vector<ExactComplex> entries;
  std::vector<Exact> rows, columns;
  Defect defect = Defect::kNone;
  std::string description = {};

  ExactComplex& unscaled(int i, int j) { return entries[i * n + j]; }
  ExactComplex operator()(int i, int j) const {
    return entries[i * n + j] * (rows[i] * columns[j]);
  }
};

// Its scales are powers of two, and `format` holds its entries exactly. A plain one is neither
// scaled nor defective.
Matrix draw_matrix(Random& random, const Floats& format, bool is_complex, int n, bool plain);

}  // namespace jrx::differential
