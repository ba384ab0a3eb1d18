#include "arrays.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <random>

namespace fuzz {
namespace {

constexpr double kMaxBackedBytes = 1 << 16, kMaxBytes = 0x1p48;

int real_bytes(ffi::DataType type) { return ffi::ByteWidth(ffi::ToReal(type)); }

// In the low bytes.
uint64_t bits_of(int number, ffi::DataType type) {
  const uint32_t single = std::bit_cast<uint32_t>(static_cast<float>(number));
  switch (ffi::ToReal(type)) {
    case ffi::F16:
      return std::bit_cast<uint16_t>(static_cast<_Float16>(number));
    case ffi::BF16:
      return (single + 0x7fff + (single >> 16 & 1)) >> 16;
    case ffi::F32:
      return single;
    case ffi::F64:
      return std::bit_cast<uint64_t>(static_cast<double>(number));
    default:
      return number;
  }
}

std::vector<char> encoded(const std::vector<int>& numbers, ffi::DataType type) {
  const int width = real_bytes(type);
  std::vector<char> bytes(numbers.size() * width);
  for (size_t i = 0; i < numbers.size(); ++i) {
    const uint64_t bits = bits_of(numbers[i], type);
    std::memcpy(&bytes[i * width], &bits, width);
  }
  return bytes;
}

double address_of(const Array& array) { return reinterpret_cast<uintptr_t>(array.raw.data); }

}  // namespace

double Array::elements() const {
  double count = 1;
  for (const int64_t size : shape) count = std::clamp(count * size, -1e30, 1e30);
  return count;
}

std::vector<int> Array::fill(int seed) {
  const bool is_unsigned = type == ffi::PRED || (type >= ffi::U8 && type <= ffi::U64);
  std::minstd_rand random(seed + 1);
  std::vector<int> numbers(static_cast<size_t>(bytes()) / real_bytes(type));
  for (int& number : numbers) number = is_unsigned ? random() % 2 : int(random() % 5) - 2;
  std::ranges::copy(encoded(numbers, type), static_cast<char*>(raw.data));
  return numbers;
}

bool Array::holds(const std::vector<int>& numbers) const {
  const std::vector<char> wanted = encoded(numbers, type);
  return wanted.size() == bytes() && std::memcmp(raw.data, wanted.data(), wanted.size()) == 0;
}

Array& Arrays::add(ffi::DataType type, Numbers shape, bool is_result) {
  if (input_.spoils()) type = ffi::DataType(input_.between(0, XLA_FFI_DataType_F8E8M0FNU));
  // Two numbers in that range are no type.
  if (static_cast<int>(type) == 13 || static_cast<int>(type) == 14) type = ffi::S4;
  input_.maybe_spoil(shape);
  return arrays_.emplace_back(Array{type, shape, is_result});
}

Array& Arrays::add_workspace() {
  return add_result(ffi::U8, {input_.one_in(2) ? input_.size() : 0});
}

bool Arrays::place() {
  const bool are_backed = std::ranges::all_of(
      arrays_, [](const Array& a) { return a.bytes() >= 0 && a.bytes() <= kMaxBackedBytes; });
  uintptr_t nowhere = 0;
  for (Array& array : arrays_) {
    const int shift = input_.spoils() ? input_.between(1, 15) : 0;
    if (are_backed) array.memory.assign(shift + static_cast<size_t>(array.bytes()), '\xff');
    nowhere += uintptr_t{1} << 49;
    const uintptr_t start = are_backed ? reinterpret_cast<uintptr_t>(array.memory.data()) : nowhere;
    array.raw = {XLA_FFI_Buffer_STRUCT_SIZE,   nullptr,
                 XLA_FFI_DataType(array.type), reinterpret_cast<void*>(start + shift),
                 std::ssize(array.shape),      array.shape.data()};
  }
  if (!input_.spoils()) return are_backed;
  const auto any = [&]() -> Array& { return arrays_[input_.between(0, arrays_.size() - 1)]; };
  const uintptr_t start = reinterpret_cast<uintptr_t>(any().raw.data);
  any().raw.data = reinterpret_cast<void*>(start + 8 * input_.between(0, 3));
  return false;
}

bool Arrays::is_safe() const {
  for (const Array& a : arrays_) {
    if (a.elements() == 0) continue;
    if (a.bytes() <= 0 || a.bytes() > kMaxBytes) return false;
    if (reinterpret_cast<uintptr_t>(a.raw.data) % real_bytes(a.type) != 0) return false;
    for (const Array& b : arrays_) {
      const double begin = std::max(address_of(a), address_of(b));
      const double end = std::min(address_of(a) + a.bytes(), address_of(b) + b.bytes());
      if (&a != &b && a.is_result && begin < end) return false;
    }
  }
  return true;
}

bool Arrays::judge(const jrx::Status& status, bool is_valid) const {
  if (!input_.is_spoiled()) REQUIRE(status.ok() == (is_valid && is_safe()));
  REQUIRE(status.ok() ? is_safe()
                      : status.code == jrx::Status::kInvalidArgument && !status.message.empty());
  return status.ok();
}

}  // namespace fuzz
