#include "array.h"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace jrx::differential {
namespace {

constexpr uint16_t kSignBit = 0x8000;

// For the normal range of a double. Far quicker than ldexp.
double two_to(int exponent) {
  const uint64_t bits = uint64_t(exponent + 1023) << 52;
  double power;
  std::memcpy(&power, &bits, sizeof(power));
  return power;
}

uint16_t infinity_of(const Floats& format) {
  return (2 * format.max_exponent + 1) << (format.precision - 1);
}

uint16_t encode_16_bits(const Floats& format, Exact x) {
  if (std::isnan(x)) return kSignBit - 1;
  const uint16_t sign = std::signbit(x) ? kSignBit : 0;
  if (std::abs(x) >= two_to(format.max_exponent + 1)) return sign | infinity_of(format);
  const int exponent = std::max(std::ilogb(static_cast<double>(x)), format.min_exponent());
  const int units = std::lrint(std::abs(x) * two_to(format.precision - 1 - exponent));
  // The leading bit of a normal number adds one to the exponent, and so does a carry.
  return sign | (((exponent - format.min_exponent()) << (format.precision - 1)) + units);
}

double decode_16_bits(const Floats& format, uint16_t bits) {
  const int sign = bits & kSignBit ? -1 : 1, size = bits & ~kSignBit;
  if (size >= infinity_of(format)) return size == infinity_of(format) ? sign * INFINITY : NAN;
  const int octave = std::max((size >> (format.precision - 1)) - 1, 0);
  const int units = size - (octave << (format.precision - 1));
  return sign * two_to(format.subnormal_exponent() + octave) * units;
}

template <class T>
T load(const std::vector<unsigned char>& bytes, int64_t index) {
  T x;
  std::memcpy(&x, &bytes[index * sizeof(T)], sizeof(T));
  return x;
}

template <class T>
void store(std::vector<unsigned char>& bytes, int64_t index, T x) {
  std::memcpy(&bytes[index * sizeof(T)], &x, sizeof(T));
}

}  // namespace

Exact Floats::round(Exact x) const {
  if (bytes == 8) return static_cast<double>(x);
  if (bytes == 4) return static_cast<float>(x);
  return decode_16_bits(*this, encode_16_bits(*this, x));
}

bool Floats::agrees(Exact found, Exact exact, Exact bound) const {
  if (std::isnan(exact)) return std::isnan(found);
  if (found == exact) return true;
  return std::isfinite(exact) && round(exact - bound) <= found && found <= round(exact + bound);
}

Exact FloatArray::operator[](int64_t index) const {
  if (format_.bytes == 8) return load<double>(bytes, index);
  if (format_.bytes == 4) return load<float>(bytes, index);
  return decode_16_bits(format_, load<uint16_t>(bytes, index));
}

void FloatArray::set(int64_t index, Exact x) {
  if (format_.bytes == 8) return store(bytes, index, static_cast<double>(x));
  if (format_.bytes == 4) return store(bytes, index, static_cast<float>(x));
  store(bytes, index, encode_16_bits(format_, x));
}

}  // namespace jrx::differential
