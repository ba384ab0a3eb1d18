// Sums of any shape, as plan/sum.h lays them out: a block a tile. A thread adds up one vector of
// every term, and the block then collapses the line of those sums.
#pragma once

#include "gpu/runtime/grids.h"
#include "gpu/sum/line.h"
#include "plan/sum.h"

namespace jrx::gpu {

// Takes one round of blocks if that keeps their threads busy, and else so many rounds that the last
// hardly counts. This kernel's registers leave room for three blocks where `items` reckons on four.
inline SumPlan plan_tiles(const SumShape& shape, SumTuning tuning, int64_t max_parts) {
  const SumPlan whole = plan_sum(shape, tuning, 0);
  const int64_t resident = tuning.items * 3 / 4, round = resident / whole.items() * whole.items();
  const bool is_busy = 5 * round * whole.tile(0).width >= 4 * resident * tuning.line;
  tuning.items = is_busy ? round : 4 * resident;
  return plan_sum(shape, tuning, max_parts);
}

struct TilesArguments {
  SumPlan plan;
  const void* operand;
  int64_t elements;
  Results results;
  // A line with a fold and groups takes two steps, and any other only the last.
  Collapse of_fold, last;
  int64_t first_block = 0;
};

// The terms of a tile form rows and steps. The main loop runs along whichever are more.
template <class In, class A>
JRX_DEVICE void add_tile(const Terms<In, A>& terms, const SumTile& tile, int64_t row_stride,
                         A (&sums)[kPerVector<In>]) {
  constexpr int kEach = kPerVector<In>;
  const int column = Teams<In, A>::member() * kEach;
  if (column >= tile.width) return;
  const int64_t rows = tile.rows.end - tile.rows.begin, steps = tile.steps.end - tile.steps.begin;
  const bool is_down = rows > 1 && rows >= steps;
  const int64_t stride = is_down ? row_stride : tile.width;
  const int64_t skipped = (is_down ? tile.steps.end - 1 : tile.steps.begin) * tile.width;
  int64_t origin = tile.offset + tile.rows.begin * row_stride + skipped;
  // The elements of a row from this thread's first on.
  int64_t left = smaller(tile.run, tile.steps.end * tile.width) - skipped - column;

  // Steps are taken from the last, so the sums hold nothing else when its overhang is dropped.
  JRX_NO_UNROLL
  for (int64_t turns = smaller(rows, steps); turns > 0; --turns) {
    if (left > 0) {
      const int length = static_cast<int>(smaller(left, int64_t{kEach}));
      const int64_t first = origin + column;
      const int64_t end = first + (is_down ? (rows - 1) * row_stride + length : left);
      terms.add(Teams<In, A>::share({first, stride, end}), origin, stride, sums);
      JRX_UNROLL
      for (int e = 1; e < kEach; ++e) sums[e] = e < length ? sums[e] : A{0};
    }
    origin += is_down ? -tile.width : row_stride;
    left += is_down ? tile.width : 0;
  }
}

template <class In, class A>
__global__ void __launch_bounds__(kSumThreads) sum_tiles(TilesArguments arguments) {
  const SumPlan& plan = arguments.plan;
  const SumTile tile = plan.tile(arguments.first_block + blockIdx.x);
  A sums[kPerVector<In>] = {};
  add_tile(Terms<In, A>(arguments.operand, arguments.elements), tile, plan.row_stride, sums);

  Line<A> line;
  Teams<In, A>::fill(line, sums);
  if (plan.fold > 1 && plan.near > 1) {
    const Line<A> folded{line.end(Teams<In, A>::kWidth)};
    arguments.of_fold.run<A>(line, 0, 1, [&](int index, A sum) JRX_LAMBDA { folded[index] = sum; });
    __syncthreads();
    line = folded;
  }
  const int groups = plan.fold > 1 && plan.near == 1 ? 1 : tile.groups;
  arguments.last.run<A>(line, 0, groups, [&](int index, A sum) JRX_LAMBDA {
    arguments.results.put(tile.output + index, sum);
  });
}

template <class In, class A>
Status launch_tiles(const SumPlan& plan, const void* operand, int64_t elements, Results results,
                    const Limits& limits, void* stream) {
  const int unfolded = plan.groups_per_tile * plan.near * plan.inner;
  const Collapse of_fold(1, plan.fold, unfolded);
  const Collapse of_groups(plan.groups_per_tile, plan.near, plan.inner);
  const TilesArguments arguments{plan,     operand,
                                 elements, results,
                                 of_fold,  plan.fold > 1 && plan.near == 1 ? of_fold : of_groups};
  const Line<A> folded{Line<A>{}.end(Teams<In, A>::kWidth)};
  const Grid grid{plan.items(), kSumThreads,
                  folded.end(plan.fold > 1 && plan.near > 1 ? unfolded : 0)};
  return launch_in_grids(sum_tiles<In, A>, grid, limits, stream, arguments);
}

}  // namespace jrx::gpu
