// The determinant kernels, as launch.cc sees them.
#pragma once

#include "gpu/runtime/grids.h"
#include "plan/det.h"

namespace jrx::gpu {

constexpr int max_register_order(int element_bytes) {
  int n = 8;
  while (n * n * element_bytes > kRegisterBytes) --n;
  return n;
}

// A block takes a fixed number of matrices, so a large batch may need several grids.
struct DetArguments {
  DetProblem problem;
  int64_t first_block = 0;

  JRX_DEVICE int64_t block() const { return first_block + blockIdx.x; }
};

// Each wants a workspace that is aligned to 16 bytes, if it wants one.
Status launch_det_registers(const DetProblem& problem, const Limits& limits, void* stream);
#define JRX_DECLARE(E)                                                                 \
  Status launch_det_tiles(TypeTag<E>, const DetProblem& problem, const Limits& limits, \
                          void* stream);
JRX_FOR_EACH_MATRIX_TYPE(JRX_DECLARE)
#undef JRX_DECLARE
Status launch_det_blocked(const DetProblem& problem, const Limits& limits, void* stream);
int64_t det_blocked_bytes(Dtype dtype, int n);  // of workspace, for each matrix

// Follows one of the others. Its workspace has the size of the operand.
Status launch_det_complete(const DetProblem& problem, const Limits& limits, void* stream);

}  // namespace jrx::gpu
