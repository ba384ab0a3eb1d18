// Picks the kernel of a sum. All of them read along memory with 128-bit loads, and none has
// atomics: a split sum stores its parts, and a second launch adds them in order.
#include "gpu/launch.h"

#include <algorithm>

#include "gpu/sum/columns.h"
#include "gpu/sum/groups.h"
#include "gpu/sum/tiles.h"

namespace jrx::gpu {
namespace {

// So many blocks keep 64 to 128 KiB of loads in flight on a compute unit. For floats they are all
// resident at once on either vendor's GPU. A few more would run late and alone.
constexpr int kBlocksPerUnit = 4;
// A larger array gets more blocks, which keeps each thread's chain of additions short.
constexpr int64_t kMostBlockBytes = 1 << 20;
// The parts of a split sum: one for so many terms, and so many at most.
constexpr int64_t kTermsInPart = 64, kMaxParts = 1 << 22;
// The fewest vectors in a strip of columns. Unless rows start on cache lines, neighbouring strips
// both fetch the line between them. Parts are few and in cache, and only their latency counts.
constexpr int kAlignedStrip = 24, kUnalignedStrip = 96, kStripOfParts = 2;
constexpr int kCacheLineBytes = 128;

template <class In, class A>
SumTuning tuning_for(const SumShape& shape, const Limits& limits) {
  constexpr int kEach = kPerVector<In>, kLine = Teams<In, A>::kWidth;
  return {/*capacity=*/kStagedBytes / sizeof(In),
          /*line=*/kLine,
          /*period=*/kLine,
          /*alignment=*/kEach,
          /*narrow=*/kLine / kEach,
          /*max_near=*/kStagedBytes / sizeof(In),
          /*items=*/
          std::max(int64_t{kBlocksPerUnit} * limits.compute_units,
                   shape.elements() / (kMostBlockBytes / int{sizeof(In)})),
          /*least=*/2 * kInFlight * kSumThreads * kEach};
}

template <class In, class A>
Status launch_pass(const SumProblem& problem, bool adds_parts, const Limits& limits, void* stream) {
  const SumShape& shape = problem.shape;
  const SumTuning tuning = tuning_for<In, A>(shape, limits);
  const int64_t max_parts = problem.workspace_bytes / sizeof(A);

  std::optional<ColumnsPlan> columns;
  if (const int64_t width = shape.middle * shape.inner;
      adds_parts || (shape.near == 1 && width > tuning.narrow)) {
    const int strip = width * sizeof(In) % kCacheLineBytes ? kUnalignedStrip : kAlignedStrip;
    columns = plan_columns<In, A>(shape, adds_parts ? kStripOfParts : strip, tuning.items,
                                  max_parts, limits.max_index);
  }
  const SumPlan plan = plan_tiles(shape, tuning, max_parts);
  const int splits = columns ? columns->splits : plan.splits;
  const Results results = splits > 1 ? Results{problem.workspace, sizeof(A), problem.dtype}
                                     : Results{problem.result, problem.result_bytes, problem.dtype};

  const void* const operand = problem.operand;
  const Status status =
      columns ? launch_columns<In, A>(*columns, operand, results, limits, stream)
      : plan.has_single_terms()
          ? launch_groups<In, A>(plan, operand, results, limits, stream)
          : launch_tiles<In, A>(plan, operand, shape.elements(), results, limits, stream);
  if (!status.ok() || splits == 1) return status;
  return launch_pass<A, A>(sum_of_parts(problem, splits, problem.workspace), true, limits, stream);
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
    return launch_pass<In, A>(problem, false, limits, stream);
  });
}

}  // namespace jrx::gpu
