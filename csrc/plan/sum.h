// The geometry of a sum, planned once for the CPU and the GPU.
//
// Every back end works in tiles. It adds up the tile's *terms*, contiguous lines of equal width,
// into one line of accumulators; there lanes always run along memory, whatever the axes. What is
// left to reduce within that line, it collapses in cache or LDS. So no shape needs a transpose.
#pragma once

#include <cstdint>
#include <type_traits>

#include "plan/census.h"
#include "plan/dtype.h"

namespace jrx {

enum class SumKernel { kTiles, kCount };

inline constexpr KernelEntry kSumKernels[] = {{"sum", kCpuAndGpu}};

// An array as [outer][far][middle][near][inner], summed over `far` and `near`.
struct SumShape {
  int64_t outer = 1, far = 1, middle = 1, near = 1, inner = 1;

  constexpr int64_t outputs() const { return outer * middle * inner; }
  constexpr int64_t elements() const { return outputs() * far * near; }
};

struct SumProblem {
  SumShape shape;
  Dtype dtype = Dtype::kF32;  // never complex: such a number counts as two reals
  // A 16-bit float is summed in float32 and stored in 2 or 4 bytes. Integers wrap at 4 or 8 bytes.
  int result_bytes = 4;
  const void* operand = nullptr;
  void* result = nullptr;
  void* workspace = nullptr;
  int64_t workspace_bytes = 0;
};

// Calls visit(TypeTag<Input>{}, TypeTag<Accumulator>{}). The sign of an integer matters only if it
// is widened, so one that has its accumulator's size is read as that.
template <class Visit>
auto visit_types(const SumProblem& problem, const Visit& visit) {
  if (is_real_float(problem.dtype)) return visit_floats(problem.dtype, visit);
  const auto integer = [&](auto input) {
    if (problem.result_bytes == 8) return visit(input, TypeTag<uint64_t>{});
    using In = typename decltype(input)::Type;
    return visit(TypeTag<std::conditional_t<sizeof(In) == 4, uint32_t, In>>{}, TypeTag<uint32_t>{});
  };
  switch (problem.dtype) {
    case Dtype::kI8:
      return integer(TypeTag<int8_t>{});
    case Dtype::kU8:
      return integer(TypeTag<uint8_t>{});
    case Dtype::kI16:
      return integer(TypeTag<int16_t>{});
    case Dtype::kU16:
      return integer(TypeTag<uint16_t>{});
    case Dtype::kI32:
      return integer(TypeTag<int32_t>{});
    case Dtype::kU32:
      return integer(TypeTag<uint32_t>{});
    default:
      return visit(TypeTag<uint64_t>{}, TypeTag<uint64_t>{});
  }
}

// What suits a back end, in elements.
struct SumTuning {
  int capacity;   // the widest tile of a single term
  int line;       // the widest of several rows
  int period;     // the width to aim for in one that folds a long run
  int alignment;  // which a fold's width must be a multiple of
  int narrow;     // rows up to this long are folded several to a line
  int max_near;   // the most rows with an inner axis that are worth collapsing in a line
  int64_t items;  // the pieces of work that keep the machine busy
  int64_t least;  // the smallest piece worth cutting off
};

struct Range {
  int64_t begin, end;
};

// Term (row, step) starts at `offset + row * row_stride + step * width`. A row ends after `run`
// elements, and so may cut its last step short. The line is [fold][groups][near][inner].
struct SumTile {
  int64_t offset;
  int64_t run;
  Range rows, steps;
  int groups;
  int width;
  int64_t output;  // where its groups * inner sums go, among those of all splits
};

struct SumPlan {
  int64_t outer, outer_stride;
  int64_t middle, segment;  // the groups in a row, and the elements from one to the next
  int64_t rows, row_stride;
  int64_t folded_run;  // zero if a tile's run is just its groups
  int64_t steps;
  int64_t tiles_per_outer;
  int groups_per_tile, fold, near, inner;
  // Where tiles are few, their terms are split, and a second pass adds the parts in order.
  int splits;

  constexpr int64_t outputs() const { return outer * middle * inner; }
  constexpr int64_t items() const { return outer * tiles_per_outer * splits; }
  // Then tiles are whole groups that follow each other in memory, and are never split.
  constexpr bool has_single_terms() const { return rows == 1 && folded_run == 0; }

  constexpr Range part(int64_t count, int64_t split) const {
    return {count * split / splits, count * (split + 1) / splits};
  }

  __attribute__((always_inline)) constexpr SumTile tile(int64_t item) const {
    const int64_t index = splits == 1 ? item : item / splits, split = item - index * splits;
    const int64_t slab = outer == 1 ? 0 : index / tiles_per_outer;
    const int64_t first = (index - slab * tiles_per_outer) * groups_per_tile;
    const int groups = middle - first < groups_per_tile ? int(middle - first) : groups_per_tile;
    SumTile tile{slab * outer_stride + first * segment,
                 folded_run ? folded_run : groups * segment,
                 {0, rows},
                 {0, steps},
                 groups,
                 fold * groups * near * inner,
                 split * outputs() + (slab * middle + first) * inner};
    if (splits > 1 && rows > steps) tile.rows = part(rows, split);
    if (splits > 1 && rows <= steps) tile.steps = part(steps, split);
    return tile;
  }
};

// For a shape with no empty axis. The parts of a split sum take up to `max_parts` accumulators.
SumPlan plan_sum(SumShape shape, const SumTuning& tuning, int64_t max_parts);

// The second pass of a split sum, whose operand holds accumulators whatever `dtype` says.
SumProblem sum_of_parts(const SumProblem& problem, int splits, const void* parts);

}  // namespace jrx
