#include "ffi/buffers.h"

#include <algorithm>
#include <string>

namespace jrx {
namespace {

// A workspace holds accumulators.
constexpr int kWorkspaceAlignment = 8;

uintptr_t address_of(ffi::AnyBuffer buffer) {
  return reinterpret_cast<uintptr_t>(buffer.untyped_data());
}

// Out of line, since a tiny call in a loop spends much of its time in the checks.
__attribute__((cold, noinline)) Status fault(const NamedBuffer& named, const std::string& what) {
  return Status::invalid(std::string(named.name) + " must " + what);
}

Status misaligned(const NamedBuffer& named, int bytes) {
  return fault(named, "be aligned to " + std::to_string(bytes) + " bytes");
}

// Past kMaxBufferBytes if the buffer is too large.
int64_t bytes_of(ffi::AnyBuffer buffer) {
  int64_t bytes = ffi::ByteWidth(buffer.element_type());
  bool overflows = false;
  for (const int64_t size : buffer.dimensions()) {
    if (size == 0) return 0;
    overflows |= size < 0 || __builtin_mul_overflow(bytes, size, &bytes);
  }
  return overflows ? kMaxBufferBytes + 1 : bytes;
}

bool overlap(ffi::AnyBuffer a, ffi::AnyBuffer b) {
  if (address_of(a) > address_of(b)) std::swap(a, b);
  return address_of(b) - address_of(a) < static_cast<uintptr_t>(bytes_of(a)) && !is_empty(b);
}

Status overlapping(const NamedBuffer& result, const NamedBuffer& other) {
  return fault(result, "not share memory with " + std::string(other.name) +
                           "; remove input_output_aliases, or put the result through "
                           "lax.optimization_barrier");
}

}  // namespace

std::optional<Dtype> dtype_of(ffi::DataType type) {
  switch (type) {
    case ffi::F16:
      return Dtype::kF16;
    case ffi::BF16:
      return Dtype::kBF16;
    case ffi::F32:
      return Dtype::kF32;
    case ffi::F64:
      return Dtype::kF64;
    case ffi::C64:
      return Dtype::kC64;
    case ffi::C128:
      return Dtype::kC128;
    case ffi::S8:
      return Dtype::kI8;
    case ffi::U8:
    case ffi::PRED:
      return Dtype::kU8;
    case ffi::S16:
      return Dtype::kI16;
    case ffi::U16:
      return Dtype::kU16;
    case ffi::S32:
      return Dtype::kI32;
    case ffi::U32:
      return Dtype::kU32;
    case ffi::S64:
    case ffi::U64:
      return Dtype::kI64;
    default:
      return std::nullopt;
  }
}

bool is_empty(ffi::AnyBuffer buffer) {
  const auto sizes = buffer.dimensions();
  return std::find(sizes.begin(), sizes.end(), 0) != sizes.end();
}

Status check_memory(const std::vector<NamedBuffer>& operands,
                    const std::vector<NamedBuffer>& results) {
  for (const auto* buffers : {&operands, &results}) {
    for (const NamedBuffer& named : *buffers) {
      const int64_t bytes = bytes_of(named.buffer);
      const int alignment = real_bytes(named.buffer.element_type());
      if (bytes > kMaxBufferBytes) return fault(named, "have 2^48 bytes at most");
      if (bytes > 0 && (address_of(named.buffer) & (alignment - 1))) {
        return misaligned(named, alignment);
      }
    }
  }
  for (auto result = results.begin(); result != results.end(); ++result) {
    for (const NamedBuffer& operand : operands) {
      if (overlap(result->buffer, operand.buffer)) return overlapping(*result, operand);
    }
    for (auto earlier = results.begin(); earlier != result; ++earlier) {
      if (overlap(result->buffer, earlier->buffer)) return overlapping(*result, *earlier);
    }
  }
  return {};
}

Status check_workspace(ffi::AnyBuffer workspace) {
  // XLA packs narrower types, and `size_bytes` would then count memory that is not there.
  if (workspace.element_type() != ffi::U8) return Status::invalid("the workspace must be uint8");
  if (is_empty(workspace) || address_of(workspace) % kWorkspaceAlignment == 0) return {};
  return misaligned({"the workspace", workspace}, kWorkspaceAlignment);
}

Status check_memory(const std::vector<NamedBuffer>& operands, ffi::AnyBuffer result,
                    ffi::AnyBuffer workspace) {
  if (Status status = check_workspace(workspace); !status.ok()) return status;
  return check_memory(operands, {{"the result", result}, {"the workspace", workspace}});
}

}  // namespace jrx
