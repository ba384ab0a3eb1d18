// A sum on the CPU, as plan/sum.h lays it out. The plan depends on the shape alone, and threads
// take whole tiles, so their number does not change the bits.
#include "cpu/ranges.h"
#include "cpu/sum/collapse.h"
#include "cpu/sum/terms.h"
#include "cpu/workspace.h"
#include "plan/sum.h"

namespace jrx::cpu::JRX_ISA {
namespace {

constexpr SumTuning kSumTuning{/*capacity=*/kLineCapacity,
                               /*line=*/kLineCapacity,
                               /*period=*/128,
                               /*alignment=*/1,
                               /*narrow=*/1024,
                               /*max_near=*/512,
                               /*items=*/128,
                               /*least=*/1 << 17};

// The parts of a split sum: enough for the tuning's items at any width.
constexpr int64_t kMaxParts = 2 * kSumTuning.items * kLineCapacity;

// Stores A, or Narrow if that has the result's size. `sums` may be read to the end of its last
// vector.
template <class Narrow, class A>
void store_line(const A* sums, int count, void* result, int64_t offset, int result_bytes) {
  if constexpr (std::is_enum_v<Narrow>) {
    if (result_bytes == sizeof(Narrow)) {
      for (int i = 0; i < count; i += kSums<A>) {
        store_sums(load_sums<A>(sums + i), static_cast<Narrow*>(result) + offset + i, count - i);
      }
      return;
    }
  }
  __builtin_memcpy(static_cast<A*>(result) + offset, sums, count * sizeof(A));
}

template <class In, class A, class Narrow>
void sum_tiles(const SumProblem& problem, const SumPlan& plan, void* result, int result_bytes,
               const Pool& pool) {
  const int lines = 3 + pairwise_depth(plan.rows * plan.steps);
  const int workers = workers_for(problem.shape.elements() * sizeof(In) / 8, plan.items(), pool);
  const Workspace scratch(workers, lines * kLinePitch * sizeof(A));
  const Collapse<A> of_fold(plan.fold, plan.groups_per_tile * plan.near * plan.inner);
  const Collapse<A> of_groups(plan.near, plan.inner);

  // A tile of one term needs no adding, so the next one arrives during its collapse instead. That
  // reads straight from the operand, wherever there is room for vectors to overhang.
  const bool is_single = plan.rows * plan.steps == 1 && plan.fold == 1;
  const bool is_direct = is_single && plan.near > 1 && of_groups.template reads<In>();
  const int64_t last_direct = is_direct ? problem.shape.elements() - kLinePitch : -1;

  for_ranges(pool, workers, plan.items(), [&](int worker, int64_t begin, int64_t end) {
    A* const padded = static_cast<A*>(scratch.of(worker));
    for (int64_t item = begin; item < end; ++item) {
      const SumTile tile = plan.tile(item);
      const In* const source = static_cast<const In*>(problem.operand) + tile.offset;
      A* line = padded + kLinePitch;
      A* other = line + kLinePitch;
      const Lookahead next =
          is_single ? Lookahead{source + tile.width, sizeof(In)} : Lookahead{line, 0};
      const auto reduce = [&](const Collapse<A>& collapse, int groups) {
        collapse(line, groups, other, next);
        exchange(line, other);
      };

      if (tile.offset <= last_direct) {
        of_groups(source, tile.groups, line, next);
      } else {
        TermAdder<In, A>(source, plan, tile, reinterpret_cast<In*>(padded))
            .add((tile.rows.end - tile.rows.begin) * (tile.steps.end - tile.steps.begin), line);
        if (plan.fold > 1) reduce(of_fold, 1);
        if (plan.near > 1) reduce(of_groups, tile.groups);
      }
      store_line<Narrow>(line, tile.groups * plan.inner, result, tile.output, result_bytes);
    }
  });
}

template <class In, class A, class Narrow>
void run_pass(const SumProblem& problem, const Pool& pool, int64_t max_parts) {
  const SumPlan plan = plan_sum(problem.shape, kSumTuning, max_parts);
  if (plan.splits == 1) {
    return sum_tiles<In, A, Narrow>(problem, plan, problem.result, problem.result_bytes, pool);
  }
  const Workspace parts(1, plan.splits * plan.outputs() * sizeof(A));
  sum_tiles<In, A, Narrow>(problem, plan, parts.of(0), sizeof(A), pool);
  run_pass<A, A, Narrow>(sum_of_parts(problem, plan.splits, parts.of(0)), pool, 0);
}

}  // namespace

void run(const SumProblem& problem, const Pool& pool) {
  count_call(SumKernel::kTiles);
  visit_types(problem, [&](auto in, auto accumulator) {
    using In = typename decltype(in)::Type;
    using A = typename decltype(accumulator)::Type;
    run_pass<In, A, std::conditional_t<std::is_enum_v<In>, In, A>>(problem, pool, kMaxParts);
  });
}

}  // namespace jrx::cpu::JRX_ISA
