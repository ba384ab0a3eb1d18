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

Status check_size(const NamedBuffer& named) {
  if (is_empty(named.buffer)) return {};
  int64_t bytes = ffi::ByteWidth(named.buffer.element_type());
  for (const int64_t size : named.buffer.dimensions()) {
    if (size < 0 || __builtin_mul_overflow(bytes, size, &bytes) || bytes > kMaxBufferBytes) {
      return Status::invalid(std::string(named.name) + " must have 2^48 bytes at most");
    }
  }
  return {};
}

Status check_alignment(const NamedBuffer& named, int bytes) {
  if (is_empty(named.buffer) || address_of(named.buffer) % bytes == 0) return {};
  return Status::invalid(std::string(named.name) + " must be aligned to " + std::to_string(bytes) +
                         " bytes");
}

Status check_alone(const NamedBuffer& named) {
  if (Status status = check_size(named); !status.ok()) return status;
  return check_alignment(named, real_bytes(named.buffer.element_type()));
}

bool starts_within(ffi::AnyBuffer buffer, ffi::AnyBuffer other) {
  return address_of(buffer) - address_of(other) < other.size_bytes();
}

Status check_apart(const NamedBuffer& result, const NamedBuffer& other) {
  const ffi::AnyBuffer a = result.buffer, b = other.buffer;
  if (is_empty(a) || is_empty(b) || !(starts_within(a, b) || starts_within(b, a))) return {};
  return Status::invalid(
      std::string(result.name) + " must not share memory with " + std::string(other.name) +
      "; remove input_output_aliases, or put the result through lax.optimization_barrier");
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
  for (const NamedBuffer& operand : operands) {
    if (Status status = check_alone(operand); !status.ok()) return status;
  }
  for (auto result = results.begin(); result != results.end(); ++result) {
    if (Status status = check_alone(*result); !status.ok()) return status;
    for (const NamedBuffer& operand : operands) {
      if (Status status = check_apart(*result, operand); !status.ok()) return status;
    }
    for (auto earlier = results.begin(); earlier != result; ++earlier) {
      if (Status status = check_apart(*result, *earlier); !status.ok()) return status;
    }
  }
  return {};
}

Status check_workspace(ffi::AnyBuffer workspace) {
  // XLA packs narrower types, and `size_bytes` would then count memory that is not there.
  if (workspace.element_type() != ffi::U8) return Status::invalid("the workspace must be uint8");
  return check_alignment({"the workspace", workspace}, kWorkspaceAlignment);
}

Status check_memory(const std::vector<NamedBuffer>& operands, ffi::AnyBuffer result,
                    ffi::AnyBuffer workspace) {
  if (Status status = check_workspace(workspace); !status.ok()) return status;
  return check_memory(operands, {{"the result", result}, {"the workspace", workspace}});
}

}  // namespace jrx
