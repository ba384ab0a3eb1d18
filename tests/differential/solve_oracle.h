// What the factors and the solutions of one matrix must be.
#pragma once

#include <functional>

#include "backward_error.h"
#include "failure.h"

namespace jrx::differential {

// Each check throws a Failure if its result is wrong, and counts a comparison that it leaves out.
class SolveOracle {
 public:
  SolveOracle(const Floats& format, bool is_complex, int n, Skips& skips)
      : format_(format),
        lapack_(Lapack::of(format)),
        roundings_((is_complex ? 2 : 1) * (n + 2)),
        is_complex_(is_complex),
        n_(n),
        skips_(skips) {}

  // With `has_exact_pivots`, no order of operations rounds a candidate for a pivot.
  void check_lu(const Dense& a, bool has_exact_pivots, const Lu& found,
                const std::vector<int>& permutation) const;
  void check_cholesky(const Dense& a, const Dense& lower) const;
  void check_solutions(const System& system, const Dense& sides, const Dense& found) const;

 private:
  // LAPACK's error once the operand has been multiplied by a number. It is NaN if LAPACK fails.
  using Reference = std::function<BackwardError(Exact factor)>;

  void check_pivots(const Dense& a, bool has_exact_pivots, const Lu& found) const;
  void check_refusal(const Dense& a, const Dense& lower) const;
  void check_breakdown(const System& system, const Dense& side) const;
  // `steps` is the number of factorisations and substitutions whose errors add up.
  void check_error(const char* name, const BackwardError& error, int steps,
                   const Reference& reference) const;

  bool is_nearly_singular(const Factor& factor) const;
  Exact least_normal() const { return power_of_two(format_.min_exponent()); }

  const Floats& format_;
  const Lapack& lapack_;
  const int roundings_;  // the most that one step makes on the way to an entry, in any order
  const bool is_complex_;
  const int n_;
  Skips& skips_;
};

}  // namespace jrx::differential
