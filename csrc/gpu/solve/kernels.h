// The kernels that factor and solve, as launch.cc sees them.
#pragma once

#include "gpu/runtime/grids.h"
#include "plan/divider.h"
#include "plan/solve.h"

namespace jrx::gpu {

constexpr int kMaxSolveRegisterOrder = 4;

// Each matrix has the same number of jobs, which share out its right-hand sides. The blocks take
// the jobs in order, one for each of their workers: threads or teams. So one matrix with many sides
// fills a GPU as well as many matrices do.
class Jobs {
 public:
  struct Job {
    int matrix;    // counted from the block's first
    int64_t part;  // of that matrix's jobs
  };

  // A block's jobs.
  struct Share {
    int64_t first_matrix, first_part;
    int count;
  };

  Jobs(int64_t batch, int64_t each, int workers)
      : each_(each),
        total_(batch * each),
        workers_(workers),
        divider_(static_cast<int>(std::min<int64_t>(each, workers))) {}

  int64_t blocks() const { return divide_up(total_, workers_); }
  JRX_DEVICE int64_t each() const { return each_; }

  JRX_DEVICE Share share(int64_t block) const {
    const int64_t first = block * workers_;
    const int64_t matrix = static_cast<uint64_t>(first) / static_cast<uint64_t>(each_);
    return {matrix, first - matrix * each_,
            static_cast<int>(smaller(total_ - first, int64_t{workers_}))};
  }

  // A worker past the end repeats the last job, since a block keeps in step.
  JRX_DEVICE Job job(const Share& own, int worker) const {
    const int64_t part = own.first_part + smaller(worker, own.count - 1);
    if (each_ >= workers_) return {part >= each_, part >= each_ ? part - each_ : part};
    const Division division = divider_.divide(static_cast<int>(part));
    return {division.quotient, division.remainder};
  }

 private:
  int64_t each_, total_;
  int workers_;
  Divider divider_;
};

struct SolveArguments {
  SolveProblem problem;
  Jobs jobs;
  int64_t first_block = 0;

  JRX_DEVICE int64_t block() const { return first_block + blockIdx.x; }
};

// One matrix's right-hand sides, or its solutions.
template <class E>
struct Sides {
  E* entries;
  int64_t row_pitch;
  int side_pitch;

  JRX_DEVICE Sides(E* batch, const SolveProblem& problem, int64_t matrix)
      : entries(batch + matrix * problem.count * problem.n),
        row_pitch(problem.by_rows ? 1 : problem.count),
        side_pitch(problem.by_rows ? problem.n : 1) {}

  JRX_DEVICE E* at(int i, int64_t side) const {
    return entries + i * row_pitch + side * side_pitch;
  }
};

// Triangle t. An index that is known only at run time would move the arguments to scratch.
JRX_DEVICE Triangle triangle_of(const SolveProblem& problem, int t) {
  const Triangle first = problem.triangles[0], second = problem.triangles[1];
  return {select(t == 0, first.lower, second.lower),
          select(t == 0, first.transposed, second.transposed),
          select(t == 0, first.conjugated, second.conjugated),
          select(t == 0, first.unit, second.unit)};
}

Status launch_solve_registers(const SolveProblem& problem, const Limits& limits, void* stream);
Status launch_solve_tiles(const SolveProblem& problem, const Limits& limits, void* stream);

}  // namespace jrx::gpu
