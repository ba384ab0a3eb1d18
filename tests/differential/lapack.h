// LAPACK's unblocked algorithms, which share no code with the kernels.
#pragma once

#include <optional>
#include <vector>

#include "grid.h"

namespace jrx::differential {

struct Lu {
  Dense factors;
  std::vector<int> pivots;

  Dense lower() const;
  Dense upper() const;
};

// A triangle has zeros on its other side.
struct Factor {
  enum Shape { kFull, kLower, kUpper };

  Shape shape;
  Dense matrix;
};

// The product of these is the matrix of a linear system.
using System = std::vector<Factor>;

// The rows in the order that exchanges leave them in. One outside the matrix exchanges nothing.
std::vector<int> permutation_of(const std::vector<int>& exchanges);

// The routines of one precision, which round each product and each sum.
struct Lapack {
  static const Lapack& of(const Floats& format);
  static const Lapack& exact();

  // `a` may have more rows than columns.
  Lu (*lu)(const Dense& a);
  // Gives L, or nothing if a pivot is not positive.
  std::optional<Dense> (*cholesky)(const Dense& a);
  Dense (*substitute)(const Factor& triangle, const Dense& sides);

  Dense solve(const System& system, Dense sides) const;
};

}  // namespace jrx::differential
