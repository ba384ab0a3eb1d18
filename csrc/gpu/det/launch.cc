// Picks the determinant kernels for a problem.
#include "gpu/launch.h"

#include "gpu/det/kernels.h"

namespace jrx::gpu {
namespace {

// Of the workspace as the kernels get it. It is given with half of that.
constexpr int kAlignment = 16;

bool is_blocked(const DetProblem& problem, const Limits& limits) {
  return limits.blocked_rows > 0 || problem.n > max_tile_order(size_of(problem.dtype));
}

Status launch_elimination(const DetProblem& problem, const Limits& limits, void* stream) {
  if (is_blocked(problem, limits)) {
    count_call(DetKernel::kBlocked);
    return launch_det_blocked(problem, limits, stream);
  }
  if (problem.n > max_register_order(size_of(problem.dtype))) {
    count_call(DetKernel::kTiles);
    return visit_matrix_type(
        problem.dtype, [&](auto type) { return launch_det_tiles(type, problem, limits, stream); });
  }
  count_call(DetKernel::kRegisters);
  return launch_det_registers(problem, limits, stream);
}

// A whole number of bytes a matrix, so that any shard of the batch has enough.
int64_t bytes_needed(const DetProblem& problem, const Limits& limits) {
  const int64_t matrix = int64_t{problem.n} * problem.n * size_of(problem.dtype);
  const int64_t each = is_blocked(problem, limits) ? det_blocked_bytes(problem.dtype, problem.n)
                       : problem.cofactors         ? matrix
                                                   : 0;
  return each == 0 ? 0 : problem.batch * (each + kAlignment / 2);
}

}  // namespace

int64_t workspace_bytes(const DetProblem& problem) { return bytes_needed(problem, initial_limits); }

Status enqueue(const DetProblem& given, const Limits& limits, void* stream) {
  if (given.n > kMaxGpuOrder) {
    return Status::invalid("n = " + std::to_string(given.n) + " is past a GPU's limit of " +
                           std::to_string(kMaxGpuOrder) + "; use implementation='xla'");
  }
  if (given.batch == 0) return {};
  if (const int64_t needed = bytes_needed(given, limits); given.workspace_bytes < needed) {
    return Status::invalid("outputs must name a workspace of " + std::to_string(needed) + " bytes");
  }
  DetProblem problem = given;
  const auto address = reinterpret_cast<intptr_t>(given.workspace);
  problem.workspace = reinterpret_cast<void*>(round_up(address, kAlignment));
  const Status status = launch_elimination(problem, limits, stream);
  if (!status.ok() || !problem.cofactors) return status;
  count_call(DetKernel::kComplete);
  return launch_det_complete(problem, limits, stream);
}

}  // namespace jrx::gpu
