// A sum on the GPU, as plan/sum.h lays it out: a block a tile.
//
// Threads always read along memory with 128-bit loads, and what the axes ask for is sorted out in
// LDS. There are no atomics. A split sum stores its parts, and a second launch adds them in order.
#include <algorithm>
#include <numeric>

#include "gpu/launch.h"
#include "gpu/runtime/grids.h"
#include "gpu/sum/terms.h"
#include "gpu/wave/group.h"

namespace jrx::gpu {
namespace {

// Long-running blocks, a few for each compute unit, reach the full bandwidth.
constexpr int kItemsPerUnit = 16;
// The widest line that a fold leaves.
constexpr int kMaxNarrow = 1024;
// The parts of a split sum: one for so many terms, and so many at most.
constexpr int64_t kTermsInPart = 64, kMaxParts = 1 << 22;

struct Arguments {
  SumPlan plan;
  const void* operand;
  int64_t elements;
  void* result;
  int result_bytes;
  int period;  // rows this far apart are aligned alike
  int64_t first_block = 0;
};

// Sums the middle axis of [groups][count][inner], and calls put(index, sum) for each result. Where
// results are few, up to 32 lanes share one.
template <class A, class Put>
JRX_DEVICE void collapse(Line<A> line, int groups, int count, int inner, Put put) {
  const int results = groups * inner;
  int sharing = 0;  // log2 of the lanes for a result
  while (sharing < 5 && results << (sharing + 1) <= kSumThreads && 2 << sharing <= count) ++sharing;
  const int lanes = 1 << sharing, lane = threadIdx.x & (lanes - 1), step = lanes * inner;

  JRX_NO_UNROLL
  for (int first = 0; first < results; first += kSumThreads >> sharing) {
    const int index = first + (threadIdx.x >> sharing);
    A sum = 0;
    if (index < results) {
      const int group = inner == 1 ? index : groups == 1 ? 0 : index / inner;
      const int begin = index + group * (count - 1) * inner, end = begin + count * inner;
      int at = begin + lane * inner;
      JRX_NO_UNROLL
      for (; at + 3 * step < end; at += 4 * step) {
        sum += (line[at] + line[at + step]) + (line[at + 2 * step] + line[at + 3 * step]);
      }
      JRX_NO_UNROLL
      for (; at < end; at += step) sum += line[at];
    }
    JRX_NO_UNROLL
    for (int bit = 1; bit < lanes; bit *= 2) sum += shuffle_xor<32>(sum, bit);
    if (index < results && lane == 0) put(index, sum);
  }
}

template <class In, class A>
JRX_DEVICE void store_sum(A sum, const Arguments& arguments, int64_t index) {
  if constexpr (std::is_enum_v<In>) {
    if (arguments.result_bytes == sizeof(In)) {
      const uint32_t bits =
          std::is_same_v<In, Half> ? to_half<uint32_t>(sum) : to_bfloat<uint32_t>(sum);
      static_cast<uint16_t*>(arguments.result)[index] = static_cast<uint16_t>(bits);
      return;
    }
  }
  static_cast<A*>(arguments.result)[index] = sum;
}

// Reads In and adds in A. Stores A, or Narrow if that has the result's size.
template <class In, class A, class Narrow>
__global__ void __launch_bounds__(kSumThreads) sum_tiles(Arguments arguments) {
  const SumPlan& plan = arguments.plan;
  const Line<A> line{reinterpret_cast<A*>(dynamic_lds())};
  const Line<A> folded{line.sums + Line<A>::size_for(kLineCapacity)};
  const TermAdder<In, A> terms(static_cast<const In*>(arguments.operand), arguments.elements, line);

  const SumTile tile = plan.tile(arguments.first_block + blockIdx.x);
  terms.add(plan, tile, arguments.period);
  if (plan.fold > 1) {
    collapse(line, 1, plan.fold, tile.groups * plan.near * plan.inner,
             [&](int index, A sum) { folded[index] = sum; });
    __syncthreads();
  }
  collapse(plan.fold > 1 ? folded : line, tile.groups, plan.near, plan.inner,
           [&](int index, A sum) { store_sum<Narrow>(sum, arguments, tile.output + index); });
}

SumTuning tuning_for(int per_vector, const Limits& limits) {
  return {/*capacity=*/kLineCapacity,
          /*line=*/(kSumThreads - 1) * per_vector,  // the last thread takes up a misalignment
          /*period=*/kSumThreads * per_vector,
          /*alignment=*/per_vector,
          /*narrow=*/std::min(kLineCapacity / per_vector, kMaxNarrow),
          /*max_near=*/kLineCapacity,
          /*items=*/int64_t{kItemsPerUnit} * limits.compute_units,
          /*least=*/8 * kSumThreads * per_vector};
}

template <class In, class A, class Narrow>
Status launch_pass(const SumProblem& problem, const Limits& limits, void* stream) {
  const SumPlan plan = plan_sum(problem.shape, tuning_for(kPerVector<In>, limits),
                                problem.workspace_bytes / sizeof(A));
  const bool split = plan.splits > 1;
  const int64_t period = kPerVector<In> / std::gcd(plan.row_stride, int64_t{kPerVector<In>});
  const Arguments arguments{plan,
                            problem.operand,
                            problem.shape.elements(),
                            split ? problem.workspace : problem.result,
                            split ? int{sizeof(A)} : problem.result_bytes,
                            static_cast<int>(period)};
  const int sums = Line<A>::size_for(kLineCapacity) + Line<A>::size_for(kMaxNarrow);
  const Grid grid{plan.items(), kSumThreads, sums * int{sizeof(A)}};
  const Status status = launch_in_grids(sum_tiles<In, A, Narrow>, grid, limits, stream, arguments);
  if (!status.ok() || !split) return status;
  return launch_pass<A, A, Narrow>(sum_of_parts(problem, plan, problem.workspace), limits, stream);
}

}  // namespace

int64_t workspace_bytes(const SumProblem& problem) {
  const int64_t reals = problem.shape.inner;  // of one number
  const int64_t parts = std::min(problem.shape.elements() / reals / kTermsInPart, kMaxParts);
  return parts * reals * std::max(problem.result_bytes, 4);
}

Status enqueue(const SumProblem& problem, const Limits& limits, void* stream) {
  count_call(SumKernel::kTiles);
  return visit_types(problem, [&](auto in, auto accumulator) {
    using In = typename decltype(in)::Type;
    using A = typename decltype(accumulator)::Type;
    return launch_pass<In, A, std::conditional_t<std::is_enum_v<In>, In, A>>(problem, limits,
                                                                             stream);
  });
}

}  // namespace jrx::gpu
