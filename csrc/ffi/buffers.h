// What every operation asks of its buffers.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "plan/dtype.h"
#include "plan/status.h"
#include "xla/ffi/api/ffi.h"

namespace jrx {

namespace ffi = xla::ffi;

// More than any machine holds. Plans may multiply a size by some thousands without overflow.
constexpr int64_t kMaxBufferBytes = int64_t{1} << 48;

// Nothing, for a type that no kernel reads.
std::optional<Dtype> dtype_of(ffi::DataType type);

constexpr bool is_complex(ffi::DataType type) { return type == ffi::C64 || type == ffi::C128; }

// Of one element, or of half a complex one.
constexpr int real_bytes(ffi::DataType type) {
  return static_cast<int>(ffi::ByteWidth(type)) / (is_complex(type) ? 2 : 1);
}

// Whether a sum of floats may be stored so: in its terms' type, or in float32 if that is wider.
constexpr bool holds_float_sums(ffi::DataType result, ffi::DataType terms) {
  return result == terms || (result == ffi::F32 && (terms == ffi::F16 || terms == ffi::BF16));
}

// The other axes of an empty buffer may be so long that `element_count` overflows.
bool is_empty(ffi::AnyBuffer buffer);

struct NamedBuffer {
  std::string_view name;
  ffi::AnyBuffer buffer;
};

// Checks that no buffer is too large or misaligned, and that no result overlaps another buffer.
// Every type must have a `dtype_of`. Only after this is it safe to multiply sizes.
Status check_memory(const std::vector<NamedBuffer>& operands,
                    const std::vector<NamedBuffer>& results);

// Its type and its alignment.
Status check_workspace(ffi::AnyBuffer workspace);

// Both for a call with one result and a workspace, which may have any size.
Status check_memory(const std::vector<NamedBuffer>& operands, ffi::AnyBuffer result,
                    ffi::AnyBuffer workspace);

// Fills in the fields that a sum and a convolution share, from buffers that have been checked.
template <class Problem>
void describe_results(ffi::AnyBuffer result, ffi::AnyBuffer workspace, Problem& problem) {
  problem.result = result.untyped_data();
  problem.result_bytes = real_bytes(result.element_type());
  problem.workspace = workspace.untyped_data();
  problem.workspace_bytes = is_empty(workspace) ? 0 : static_cast<int64_t>(workspace.size_bytes());
}

}  // namespace jrx
