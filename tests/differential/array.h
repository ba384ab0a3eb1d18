// Arrays of any element type, with conversions that share no code with the kernels'.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace jrx::differential {

// What the oracles compute in: at least 11 bits more than a double, and 16 times its exponents.
using Exact = long double;

inline Exact power_of_two(int exponent) { return __builtin_ldexpl(1, exponent); }

// An IEEE 754 binary format.
struct Floats {
  const char* name;
  int bytes;
  int precision;
  int max_exponent;

  int min_exponent() const { return 1 - max_exponent; }
  int subnormal_exponent() const { return min_exponent() - precision + 1; }
  Exact roundoff() const { return power_of_two(-precision); }

  // To nearest, ties to even.
  Exact round(Exact x) const;
  // Whether `found` is the rounding of some number within `bound` of `exact`.
  bool agrees(Exact found, Exact exact, Exact bound) const;
};

inline constexpr Floats kFloat16{"float16", 2, 11, 15}, kBfloat16{"bfloat16", 2, 8, 127},
    kFloat32{"float32", 4, 24, 127}, kFloat64{"float64", 8, 53, 1023};

struct Array {
  Array(int64_t count, int element_bytes)
      : bytes(count * element_bytes), alignment(element_bytes) {}

  std::vector<unsigned char> bytes;
  int alignment;
};

// An index counts reals, of which a complex element has two.
class FloatArray : public Array {
 public:
  FloatArray(const Floats& format, int64_t count, int parts = 1)
      : Array(count, parts * format.bytes), format_(format) {}

  const Floats& format() const { return format_; }
  int64_t size() const { return bytes.size() / format_.bytes; }

  Exact operator[](int64_t index) const;
  void set(int64_t index, Exact x);

 private:
  Floats format_;
};

}  // namespace jrx::differential
