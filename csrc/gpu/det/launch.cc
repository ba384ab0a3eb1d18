// Picks the determinant kernel for a problem.
#include "gpu/launch.h"
#include "gpu/det/common.h"

namespace jrx::gpu {

int64_t workspace_bytes(const DetProblem&) { return 0; }

Status enqueue(const DetProblem& problem, const Limits& limits, void* stream) {
  if (problem.cofactors) return Status::invalid("outputs may name cofactors only on a CPU");
  if (problem.batch == 0) return {};
  const int element_bytes = size_of(problem.dtype);
  if (problem.n <= max_register_order(element_bytes)) {
    count_call(DetKernel::kRegisters);
    return launch_det_registers(problem, limits, stream);
  }
  if (problem.n <= kMaxRowsOrder) {
    count_call(DetKernel::kRows);
    return launch_det_rows(problem, limits, stream);
  }
  if (const int most = max_det_order(element_bytes, limits.lds_bytes); problem.n > most) {
    return Status::invalid("n = " + std::to_string(problem.n) + " does not fit this GPU's LDS, " +
                           "which holds n = " + std::to_string(most) +
                           "; use implementation='xla'");
  }
  count_call(DetKernel::kLds);
  return launch_det_lds(problem, limits, stream);
}

}  // namespace jrx::gpu
