// Random operands of the factorisations and solves. They have no subnormal numbers, and keep away
// from the ends of the range, since nothing scales them.
#pragma once

#include <string>

#include "lapack.h"

namespace jrx::differential {

struct DrawnMatrix {
  Dense matrix;
  std::string description;
  bool has_exact_pivots = false;  // no order of operations rounds a candidate for an LU's pivot
};

class SolveOperands {
 public:
  SolveOperands(Random& random, const Floats& format, bool is_complex, int n)
      : random_(random), format_(format), is_complex_(is_complex), n_(n) {}

  DrawnMatrix general();
  // Mostly positive definite. With `skewed`, it is only the Hermitian part of the matrix that is.
  DrawnMatrix hermitian(bool skewed);
  // Either triangle may be used, with or without the diagonal.
  DrawnMatrix triangles();

  Dense sides(const System& system, int count);
  std::vector<int32_t> exchanges();
  // NaN or an infinity, in one part.
  ExactComplex not_finite();

 private:
  DrawnMatrix plain();
  DrawnMatrix definite();
  DrawnMatrix tied();
  ExactComplex tied_candidate(bool is_near, bool is_largest);

  void scale(DrawnMatrix& a, bool symmetrically);
  ExactComplex uniform();
  ExactComplex turned(Exact re, Exact im = 0);

  Random& random_;
  const Floats& format_;
  const bool is_complex_;
  const int n_;
};

}  // namespace jrx::differential
