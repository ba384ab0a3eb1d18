// What the results of one matrix must be, by Gauss-Jordan elimination in long double.
#pragma once

#include <vector>

#include "failure.h"
#include "matrix.h"

namespace jrx::differential {

// Each check throws a Failure if its result is wrong, and counts a comparison that it leaves out.
class DetOracle {
 public:
  DetOracle(const Matrix& matrix, const Floats& format, Skips& skips);

  void check_sign(ExactComplex found) const;
  void check_logabsdet(Exact found) const;
  void check_det(ExactComplex found) const;
  void check_inverse(const std::vector<ExactComplex>& found) const;
  void check_adjugate(const std::vector<ExactComplex>& found) const;
  // Of A X - I, or of X A - I. Unlike the other checks, it holds at any condition.
  void check_residual(const std::vector<ExactComplex>& found, bool on_the_left) const;

 private:
  // Whether the matrix is so ill-conditioned that no digit need be right. That counts as a skip.
  bool is_hopeless(const char* name) const;
  void skip(const char* name, const char* reason) const;
  Exact backward_error() const;
  void expect(const char* name, ExactComplex found, ExactComplex exact, Exact bound) const;

  const Matrix& matrix_;
  const Floats& format_;
  Skips& skips_;
  // The next two leave out the scale, which multiplies the determinant by 2^exponent_.
  ExactComplex det_;
  std::vector<ExactComplex> inverse_;
  int exponent_ = 0;
  Exact error_ = 0;  // relative to the determinant, and to the inverse's largest entry
};

}  // namespace jrx::differential
