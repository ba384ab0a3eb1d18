// Picks the kernel for a factorisation or a solve.
#include "gpu/launch.h"

#include "gpu/solve/kernels.h"

namespace jrx::gpu {

int64_t workspace_bytes(const SolveProblem&) { return 0; }

Status enqueue(const SolveProblem& problem, const Limits& limits, void* stream) {
  if (problem.n > kMaxGpuSolveOrder) {
    return Status::invalid("n = " + std::to_string(problem.n) + " is past a GPU's limit of " +
                           std::to_string(kMaxGpuSolveOrder) + "; use implementation='xla'");
  }
  if (problem.triangle_count == 2 && problem.triangles[0].lower == problem.triangles[1].lower) {
    return Status::invalid("of two triangles, one must be lower and the other upper");
  }
  if (problem.batch == 0) return {};
  if (problem.n > kMaxSolveRegisterOrder) {
    count_call(SolveKernel::kTiles);
    return launch_solve_tiles(problem, limits, stream);
  }
  count_call(SolveKernel::kRegisters);
  return launch_solve_registers(problem, limits, stream);
}

}  // namespace jrx::gpu
