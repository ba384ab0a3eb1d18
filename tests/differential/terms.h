// The floating-point terms of a sum or a convolution, and the error that their total may have.
#pragma once

#include <cmath>
#include <string>

#include "array.h"
#include "plan/dtype.h"
#include "random.h"

namespace jrx::differential {

struct Total {
  Exact value = 0, magnitude = 0;

  void add(Exact term) {
    value += term;
    magnitude += std::abs(term);
  }
};

class Terms {
 public:
  // Draws the types and the kind of values. No total has more than `count` terms.
  Terms(Random& random, int64_t count);

  Dtype dtype() const { return dtype_; }
  const Floats& operand_format() const { return operand_; }
  const Floats& result_format() const { return result_; }
  std::string description() const;

  void fill(FloatArray& terms, Random& random) const;
  // With factors of at most 2, which leave the terms of the same kind.
  void fill_factors(FloatArray& factors, Random& random) const;

  // Whether the caller should put in some values from `draw_special`.
  bool wants_specials() const { return kind_ == Kind::kSpecial; }
  static Exact draw_special(Random& random);

  // Throws a Failure unless the result at `index` is right.
  void check(const FloatArray& results, int64_t index, const Total& total) const;

 private:
  enum class Kind { kWhole, kSigned, kPositive, kWide, kTiny, kHuge, kOverflowing, kSpecial };

  double draw_mantissa(Random& random) const;
  void draw_exponents(Random& random, int64_t count);

  Dtype dtype_;
  Floats operand_, accumulator_, result_;
  Kind kind_;
  int least_exponent_ = 0, most_exponent_ = 0;
  Exact relative_error_, underflow_error_;
};

}  // namespace jrx::differential
