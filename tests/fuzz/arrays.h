// The buffers of a call, as XLA would pass them. Only small ones have memory behind them.
#pragma once

#include <deque>

#include "input.h"
#include "plan/status.h"
#include "xla/ffi/api/ffi.h"

namespace fuzz {

namespace ffi = xla::ffi;

struct Array {
  ffi::DataType type;
  Numbers shape;
  bool is_result;
  XLA_FFI_Buffer raw{};
  std::vector<char> memory{};  // ends where the array does, so that ASan sees any overrun

  ffi::AnyBuffer buffer() const { return ffi::AnyBuffer(&raw); }
  // Doubles, since the sizes may be absurd.
  double elements() const;
  double bytes() const { return elements() * ffi::ByteWidth(type); }

  // Fills the memory with small whole numbers, whose sums are exact, and returns them. A complex
  // element counts as two.
  std::vector<int> fill(int seed);
  // Whether the memory holds these numbers, rounded to the type.
  bool holds(const std::vector<int>& numbers) const;
};

class Arrays {
 public:
  explicit Arrays(Input& input) : input_(input) {}

  // These may spoil what they are given.
  Array& add_operand(ffi::DataType type, Numbers shape) { return add(type, shape, false); }
  Array& add_result(ffi::DataType type, Numbers shape) { return add(type, shape, true); }
  Array& add_workspace();

  // Gives every array an address, and returns whether they all have memory.
  bool place();

  // Checks a decoder's verdict, and returns whether it accepted the call. `is_valid` says whether
  // it must, as far as neither the arrays' memory nor any spoiling is concerned.
  bool judge(const jrx::Status& status, bool is_valid) const;

 private:
  Array& add(ffi::DataType type, Numbers shape, bool is_result);
  bool is_safe() const;

  Input& input_;
  std::deque<Array> arrays_;
};

}  // namespace fuzz
