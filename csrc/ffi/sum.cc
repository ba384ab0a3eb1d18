#include "ffi/sum.h"

#include <algorithm>
#include <optional>
#include <vector>

namespace jrx {
namespace {

bool can_hold(ffi::DataType result, ffi::DataType operand, Dtype dtype) {
  if (is_real_float(real_part(dtype))) return holds_float_sums(result, operand);
  return result == ffi::S64 || result == ffi::U64 ||
         (dtype != Dtype::kI64 && (result == ffi::S32 || result == ffi::U32));
}

Status decode_shape(ffi::AnyBuffer operand, ffi::AnyBuffer result, ffi::Span<const int64_t> axes,
                    SumShape& shape) {
  if (is_empty(operand)) return Status::invalid("the operand must not be empty");
  int64_t* const slots[] = {&shape.outer, &shape.far, &shape.middle, &shape.near};
  size_t slot = 0, next_axis = 0;
  std::vector<int64_t> kept;
  for (size_t axis = 0; axis < operand.dimensions().size(); ++axis) {
    const int64_t size = operand.dimensions()[axis];
    const bool reduced = next_axis < axes.size() && axes[next_axis] == static_cast<int64_t>(axis);
    reduced ? void(++next_axis) : kept.push_back(size);
    if (size == 1) continue;
    if (reduced != (slot % 2 == 1) && ++slot == std::size(slots)) {
      return Status::invalid("axes alternate too often; sum over some of them first");
    }
    *slots[slot] *= size;
  }
  if (next_axis != axes.size()) return Status::invalid("axes must ascend and lie below the rank");
  const auto given = result.dimensions();
  if (!std::equal(given.begin(), given.end(), kept.begin(), kept.end())) {
    return Status::invalid("the result must have the operand's shape without the summed axes");
  }
  shape.inner = is_complex(operand.element_type()) ? 2 : 1;
  return {};
}

}  // namespace

Status SumTarget::decode(SumProblem& problem, ffi::AnyBuffer operand,
                         ffi::Result<ffi::AnyBuffer> result, ffi::Result<ffi::AnyBuffer> workspace,
                         ffi::Span<const int64_t> axes) {
  const std::optional<Dtype> dtype = dtype_of(operand.element_type());
  if (!dtype) return Status::invalid("the operand must hold numbers of 8 bits or more, or bools");
  if (!can_hold(result->element_type(), operand.element_type(), *dtype)) {
    return Status::invalid(
        "the result must have the operand's type, float32 for a 16-bit float, or for an integer "
        "32 or 64 bits and no fewer than the operand");
  }
  const Status memory = check_memory({{"the operand", operand}}, *result, *workspace);
  if (!memory.ok()) return memory;

  problem.dtype = real_part(*dtype);
  problem.operand = operand.untyped_data();
  describe_results(*result, *workspace, problem);
  return decode_shape(operand, *result, axes, problem.shape);
}

}  // namespace jrx
