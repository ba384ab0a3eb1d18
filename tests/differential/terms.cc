#include "terms.h"

#include <algorithm>

#include "backend.h"
#include "failure.h"

namespace jrx::differential {
namespace {

const Floats& format_of(Dtype dtype) {
  if (dtype == Dtype::kF16) return kFloat16;
  if (dtype == Dtype::kBF16) return kBfloat16;
  return dtype == Dtype::kF32 ? kFloat32 : kFloat64;
}

}  // namespace

Terms::Terms(Random& random, int64_t count)
    : dtype_(random.one_of({Dtype::kF16, Dtype::kBF16, Dtype::kF32, Dtype::kF32, Dtype::kF64})),
      operand_(format_of(dtype_)),
      accumulator_(operand_.bytes == 2 ? kFloat32 : operand_),
      result_(random.one_in(2) ? operand_ : accumulator_),
      kind_(random.one_in(3) ? Kind::kWhole : Kind(random.between(0, int(Kind::kSpecial)))) {
  draw_exponents(random, count);
  // In any order, a term passes through at most `count` roundings. They go both ways, so the error
  // of many grows as the square root of their number.
  relative_error_ = std::min(count + 1.0, 4 * std::sqrt(count)) * accumulator_.roundoff();
  // A term may lose an operand, which a factor doubles, and then its product and its partial sum.
  const bool flushes = backend().flushes_subnormals;
  underflow_error_ =
      4 * count *
      power_of_two(flushes ? accumulator_.min_exponent() : accumulator_.subnormal_exponent());
}

void Terms::draw_exponents(Random& random, int64_t count) {
  if (kind_ == Kind::kWide) {
    most_exponent_ = operand_.max_exponent / 2;
    least_exponent_ = -most_exponent_;
  } else if (kind_ == Kind::kTiny) {
    most_exponent_ = operand_.min_exponent() + random.between(-2, 12);
    least_exponent_ = std::max(most_exponent_ - 12, operand_.subnormal_exponent());
  } else if (kind_ == Kind::kHuge) {
    // No partial sum overflows, but a 16-bit result may.
    const int room = accumulator_.max_exponent - std::ilogb(count) - 2;
    least_exponent_ = most_exponent_ = std::min(operand_.max_exponent - 1, room);
  } else if (kind_ == Kind::kOverflowing) {
    // The terms are positive, so a partial sum overflows only if the total does.
    least_exponent_ = most_exponent_ = operand_.max_exponent - random.size(std::ilogb(count) + 2);
  }
}

std::string Terms::description() const {
  constexpr const char* kNames[] = {"whole", "signed", "positive",    "wide",
                                    "tiny",  "huge",   "overflowing", "special"};
  return text("%s %s to %s", kNames[int(kind_)], operand_.name, result_.name);
}

double Terms::draw_mantissa(Random& random) const {
  if (kind_ == Kind::kWhole) return random.between(-2, 2);
  return random.real(kind_ == Kind::kPositive || kind_ == Kind::kOverflowing ? 0 : -2, 2);
}

void Terms::fill(FloatArray& terms, Random& random) const {
  // An odd number of them, so that each lane of a vector meets all.
  std::vector<Exact> scales(least_exponent_ == most_exponent_ ? 1 : 61);
  for (Exact& scale : scales) scale = power_of_two(random.between(least_exponent_, most_exponent_));
  for (int64_t i = 0, size = terms.size(); i < size;) {
    for (auto scale = scales.begin(); scale != scales.end() && i < size; ++scale) {
      terms.set(i++, *scale * draw_mantissa(random));
    }
  }
}

void Terms::fill_factors(FloatArray& factors, Random& random) const {
  for (int64_t i = 0, size = factors.size(); i < size; ++i) factors.set(i, draw_mantissa(random));
}

Exact Terms::draw_special(Random& random) { return random.one_of({INFINITY, -INFINITY, NAN}); }

void Terms::check(const FloatArray& results, int64_t index, const Total& total) const {
  const bool is_exact = kind_ == Kind::kWhole && total.magnitude <= 1 << kFloat32.precision;
  const Exact bound = is_exact ? 0 : relative_error_ * total.magnitude + underflow_error_;
  if (result_.agrees(results[index], total.value, bound)) return;
  throw Failure{text("result %ld is %.17Lg, not within %.2Lg of %.17Lg", index, results[index],
                     bound, total.value)};
}

}  // namespace jrx::differential
