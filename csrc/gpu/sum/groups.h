// Sums of short groups that lie one after another. A block copies as many as fit into LDS, with all
// its loads in flight at once, and collapses them there.
#pragma once

#include "gpu/runtime/grids.h"
#include "gpu/sum/line.h"
#include "plan/sum.h"

namespace jrx::gpu {

// Groups stay in the operand's type, and four blocks of this size share 64 KiB of LDS.
constexpr int kStagedBytes = 15 * 1024;

struct GroupsArguments {
  const void* operand;
  Results results;
  int64_t groups;
  int groups_per_block, segment, inner;
  Collapse collapse;
  int64_t first_block = 0;
};

// Copies `width` elements to the line, where they begin at the index that is returned. So a vector
// is aligned in both places. Ends with a barrier.
template <class In>
JRX_DEVICE int stage_groups(const In* source, int width, Line<In> line) {
  constexpr int kEach = kPerVector<In>, kStep = kSumThreads * kEach;
  static_assert(kStagedBytes <= kInFlight * kSumThreads * 16);
  using Word = std::conditional_t<sizeof(In) < 4, uint32_t, In>;
  const int thread = threadIdx.x, shift = reinterpret_cast<uintptr_t>(source) % 16 / sizeof(In);
  const int head = smaller((kEach - shift) % kEach, width);
  const int tail = head + (width - head) / kEach * kEach, first = head + thread * kEach;

  // A thread with fewer vectors loads the last one again, which costs less than to branch.
  Bits128 held[kInFlight] = {};
  if (tail > head) {
    JRX_UNROLL
    for (int i = 0; i < kInFlight; ++i) {
      held[i] =
          *reinterpret_cast<const Bits128*>(source + smaller(first + i * kStep, tail - kEach));
    }
  }
  const int odd = thread < head ? thread : thread - head + tail;
  if (odd < width) line[shift + odd] = source[odd];
  JRX_UNROLL
  for (int i = 0; i < kInFlight; ++i) {
    const int at = first + i * kStep;
    if (at >= tail) continue;
    bit_cast<Vector<Word>>(held[i]).read(reinterpret_cast<Word*>(&line[shift + at]));
  }
  __syncthreads();
  return shift;
}

template <class In, class A>
__global__ void __launch_bounds__(kSumThreads) sum_groups(GroupsArguments arguments) {
  const int64_t first = (arguments.first_block + blockIdx.x) * arguments.groups_per_block;
  const int groups =
      static_cast<int>(smaller(arguments.groups - first, int64_t{arguments.groups_per_block}));
  const In* const source = static_cast<const In*>(arguments.operand) + first * arguments.segment;
  const Line<In> line;
  const int shift = stage_groups(source, groups * arguments.segment, line);
  arguments.collapse.run<A>(line, shift, groups, [&](int index, A sum) JRX_LAMBDA {
    arguments.results.put(first * arguments.inner + index, sum);
  });
}

// For a plan whose tiles have one term.
template <class In, class A>
Status launch_groups(const SumPlan& plan, const void* operand, Results results,
                     const Limits& limits, void* stream) {
  const int each = plan.groups_per_tile, segment = plan.near * plan.inner;
  const int64_t groups = plan.outer * plan.middle;
  const GroupsArguments arguments{
      operand, results, groups, each, segment, plan.inner, Collapse(each, plan.near, plan.inner)};
  const Grid grid{divide_up(groups, each), kSumThreads,
                  Line<In>{}.end(each * segment + kPerVector<In>)};
  return launch_in_grids(sum_groups<In, A>, grid, limits, stream, arguments);
}

}  // namespace jrx::gpu
