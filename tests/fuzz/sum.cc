// Decodes and plans sums of any size, and computes the small ones.
#include <algorithm>

#include "arrays.h"
#include "cpu/dispatch.h"
#include "devices.h"
#include "ffi/sum.h"
#include "gpu/launch.h"
#include "targets.h"

namespace fuzz {
namespace {

using namespace jrx;

constexpr int64_t kMaxListedTiles = 512;

bool contains(const Numbers& axes, int64_t axis) { return std::ranges::count(axes, axis) > 0; }

ffi::DataType any_result_type(Input& input, ffi::DataType operand) {
  if (operand == ffi::F16 || operand == ffi::BF16) return input.one_of({operand, ffi::F32});
  if (ffi::ToReal(operand) == ffi::F32 || ffi::ToReal(operand) == ffi::F64) return operand;
  if (ffi::ByteWidth(operand) == 8) return input.one_of({ffi::S64, ffi::U64});
  return input.one_of({ffi::S32, ffi::U32, ffi::S64, ffi::U64});
}

// Whether the axes read kept, summed, kept, summed, with any of those left out.
bool fits_one_call(const Numbers& shape, const Numbers& axes) {
  int changes = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    changes += shape[axis] > 1 && contains(axes, axis) != (changes % 2 == 1);
  }
  return changes < 4;
}

SumTuning any_tuning(Input& input) {
  const int capacity = 16 << input.between(0, 9), alignment = 1 << input.between(0, 4);
  const auto up_to = [&](int most) { return static_cast<int>(input.between(1, most)); };
  return {capacity,
          up_to(capacity),
          up_to(capacity),
          alignment,
          up_to(capacity / alignment),
          up_to(capacity),
          up_to(1 << 14),
          int64_t{1} << input.between(0, 17)};
}

// Returns the elements that the tile reads.
int64_t check_tile(const SumPlan& plan, int64_t item, const SumShape& shape, int capacity) {
  const SumTile tile = plan.tile(item);
  REQUIRE(tile.groups >= 1 && tile.width >= 1 && tile.width <= capacity);
  REQUIRE(tile.output >= 0 &&
          tile.output + tile.groups * plan.inner <= plan.splits * plan.outputs());
  const int64_t begin = tile.steps.begin * tile.width;
  const int64_t end = std::min(tile.steps.end * tile.width, tile.run);
  REQUIRE(tile.offset >= 0 && tile.rows.begin >= 0 && begin >= 0);
  REQUIRE(tile.rows.begin < tile.rows.end && begin < end);
  REQUIRE(tile.offset + (tile.rows.end - 1) * plan.row_stride + end <= shape.elements());
  return (tile.rows.end - tile.rows.begin) * (end - begin);
}

void check_plan(Input& input, const SumShape& shape) {
  const SumTuning tuning = any_tuning(input);
  const int64_t max_parts = input.size() - 1;
  const SumPlan plan = plan_sum(shape, tuning, max_parts);
  REQUIRE(plan.outputs() == shape.outputs());
  REQUIRE(plan.splits == 1 || (plan.splits > 1 && plan.splits * plan.outputs() <= max_parts));

  const auto check = [&](int64_t item) { return check_tile(plan, item, shape, tuning.capacity); };
  check(plan.items() - 1);
  check(input.between(0, plan.items() - 1));
  if (plan.items() > kMaxListedTiles) return;
  int64_t elements = 0;
  for (int64_t item = 0; item < plan.items(); ++item) elements += check(item);
  REQUIRE(elements == shape.elements());
}

// `shape` ends in the parts of an element.
std::vector<int> by_definition(const std::vector<int>& terms, const Numbers& shape,
                               const Numbers& axes) {
  std::vector<int> totals;
  for (size_t index = 0; index < terms.size(); ++index) {
    size_t rest = index, place = 0, step = 1;
    for (size_t axis = shape.size(); axis-- > 0; rest /= shape[axis]) {
      if (contains(axes, axis)) continue;
      place += rest % shape[axis] * step;
      step *= shape[axis];
    }
    totals.resize(step);
    totals[place] += terms[index];
  }
  return totals;
}

}  // namespace

void fuzz_sum(Input& input) {
  ++sums.drawn;
  Numbers shape(input.between(0, 6)), axes, kept;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    shape[axis] = input.size();
    input.one_in(2) ? axes.push_back(axis) : kept.push_back(shape[axis]);
  }
  input.maybe_spoil(axes);
  const ffi::DataType type =
      input.one_of({ffi::F32, ffi::F64, ffi::F16, ffi::BF16, ffi::C64, ffi::C128, ffi::PRED,
                    ffi::S8, ffi::U8, ffi::S16, ffi::U16, ffi::S32, ffi::U32, ffi::S64, ffi::U64});

  Arrays arrays(input);
  Array& operand = arrays.add_operand(type, shape);
  const Array& result = arrays.add_result(any_result_type(input, type), kept);
  const Array& workspace = arrays.add_workspace();
  const bool is_backed = arrays.place();
  SumProblem p;
  const Status status =
      SumTarget::decode(p, operand.buffer(), result.buffer(), workspace.buffer(), axes);
  if (!arrays.judge(status, fits_one_call(shape, axes))) return;
  ++sums.accepted;

  REQUIRE(p.shape.elements() == operand.elements() * p.shape.inner);
  REQUIRE(p.shape.outputs() * p.result_bytes == result.bytes());
  REQUIRE(workspace.type == ffi::U8 && p.workspace_bytes == workspace.elements());
  check_plan(input, p.shape);
  launch_on_any_gpu(input, [&](const gpu::Limits& limits) { return enqueue(p, limits, nullptr); });
  if (!is_backed) return;

  const std::vector<int> terms = operand.fill(0);
  cpu::run(p, any_pool(input));
  Numbers in_reals = operand.shape;
  in_reals.push_back(operand.type == ffi::ToReal(operand.type) ? 1 : 2);
  REQUIRE(result.holds(by_definition(terms, in_reals, axes)));
  ++sums.computed;
}

}  // namespace fuzz
