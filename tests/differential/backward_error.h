// How far factors and solutions are from satisfying their equations, at any condition and scale.
//
// A residual is measured in roundoffs of the magnitudes of its own terms. Those magnitudes include
// an allowance for what may have underflowed.
#pragma once

#include "lapack.h"

namespace jrx::differential {

struct BackwardError {
  void add(Exact error, int i, int j);

  Exact worst = 0;  // NaN if any is
  int row = 0, column = 0;
  Exact squares = 0;
};

Dense product(const Dense& left, const Dense& right);

// Of each entry of a - left right.
BackwardError error_of_factors(const Dense& a, const Dense& left, const Dense& right,
                               const Floats& format);

// Of each entry of the residual. For a full matrix it is that of each column, in the 1-norm, since
// partial pivoting promises no more.
BackwardError error_of_solutions(const System& system, const Dense& sides, const Dense& solutions,
                                 const Floats& format);

}  // namespace jrx::differential
