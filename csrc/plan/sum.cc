#include "plan/sum.h"

#include <algorithm>
#include <numeric>

#include "plan/rounding.h"

namespace jrx {
namespace {

// Lays a run of `count` units out in steps of several units.
void fold_run(SumPlan& plan, int64_t unit, int64_t count, const SumTuning& tuning) {
  const int64_t aligned = tuning.alignment / std::gcd(unit, tuning.alignment);
  const int64_t wanted = std::min(std::max<int64_t>(tuning.period / unit, 1), count + aligned - 1);
  plan.fold = static_cast<int>(std::max(wanted / aligned, int64_t{1}) * aligned);
  plan.folded_run = unit * count;
  plan.steps = divide_up(count, plan.fold);
}

}  // namespace

SumPlan plan_sum(SumShape s, const SumTuning& tuning, int64_t max_parts) {
  // Short slabs are groups of one long row, many to a tile.
  if (s.near == 1) {
    s.middle *= s.inner;
    s.inner = 1;
    if (s.far * s.middle <= tuning.capacity && s.outer > 1 &&
        (s.middle == 1 || s.far <= tuning.max_near)) {
      s = {1, 1, s.outer, s.far, s.middle};
    }
  }

  const int64_t segment = s.near * s.inner, row = s.middle * segment;
  SumPlan plan{};
  plan.outer = s.outer;
  plan.outer_stride = s.far * row;
  plan.middle = s.middle;
  plan.segment = segment;
  plan.rows = s.far;
  plan.row_stride = row;
  plan.steps = plan.fold = plan.near = plan.groups_per_tile = 1;
  plan.inner = static_cast<int>(s.inner);
  const int widest = s.far > 1 ? tuning.line : tuning.capacity;

  if (s.far > 1 && row <= tuning.narrow) {  // narrow rows: a whole slab is one run
    plan.rows = 1;
    plan.groups_per_tile = static_cast<int>(s.middle);
    plan.near = static_cast<int>(s.near);
    fold_run(plan, row, s.far, tuning);
  } else if (segment <= widest) {  // tiles of whole groups, of even size
    const int64_t most = widest / segment;
    int64_t groups = divide_up(s.middle, divide_up(s.middle, most));
    // A multiple of 16 groups keeps tiles aligned, and fills the lanes when they collapse.
    if (most >= 16) groups = std::min(divide_up(groups, 16), most / 16) * 16;
    plan.groups_per_tile = static_cast<int>(groups);
    plan.near = static_cast<int>(s.near);
  } else {  // long groups: each is a run of its own
    fold_run(plan, s.inner, s.near, tuning);
  }
  plan.tiles_per_outer = divide_up(s.middle, plan.groups_per_tile);

  const int64_t tiles = plan.outer * plan.tiles_per_outer;
  const int64_t splits =
      std::min({divide_up(tuning.items, tiles), s.elements() / tiles / tuning.least,
                std::max(plan.rows, plan.steps), max_parts / s.outputs()});
  plan.splits = static_cast<int>(std::max<int64_t>(splits, 1));
  return plan;
}

SumProblem sum_of_parts(const SumProblem& problem, int splits, const void* parts) {
  SumProblem second = problem;
  second.shape = {1, splits, problem.shape.outputs(), 1, 1};
  second.operand = parts;
  second.workspace_bytes = 0;
  return second;
}

}  // namespace jrx
