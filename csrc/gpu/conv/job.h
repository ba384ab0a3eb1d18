// One call of a convolution, and the launches that it has made.
#pragma once

#include <algorithm>

#include "gpu/runtime/grids.h"
#include "gpu/wave/matrix.h"
#include "gpu/wave/opaque.h"
#include "plan/conv.h"

namespace jrx::gpu::conv {

constexpr int kThreads = 256;

struct Buffer {
  void* data;
  Dtype dtype;
};

// A kernel's instance, and the LDS that it needs.
template <class Arguments>
struct Variant {
  void (*kernel)(Arguments);
  int lds_bytes = 0;
};

class Job {
 public:
  Job(const ConvProblem& call, const Limits& device, void* stream)
      : problem(call),
        limits(device),
        // Toward the coarse array there is one phase, which suits the weights' gradient.
        gather(plan_gather(call, call.result_role == Role::kFine ? Role::kFine : Role::kCoarse)),
        stream_(stream) {}

  const ConvProblem& problem;
  const Limits& limits;
  const Gather gather;

  Buffer buffer(Role role) const {
    if (role != problem.result_role) {
      return {const_cast<void*>(problem.operand(role)), problem.dtype};
    }
    return {problem.result, problem.result_bytes == 4 ? Dtype::kF32 : problem.dtype};
  }

  int64_t all_weights() const { return problem.instances * gather.weights_size(); }

  // Calls visit(T{}) with the type of the operands.
  template <class Visit>
  auto visit_type(const Visit& visit) const {
    return visit_floats(
        problem.dtype, [&](auto stored, auto) { return visit(typename decltype(stored)::Type{}); });
  }

  // Does nothing once a launch has failed.
  template <class Arguments>
  void run(Variant<Arguments> variant, int64_t blocks, Arguments arguments) {
    if (!status_.ok()) return;
    const Grid grid{blocks, kThreads, variant.lds_bytes};
    static_cast<void>(status_ = launch_in_grids(variant.kernel, grid, limits, stream_, arguments));
  }

  Status status() const { return status_; }

 private:
  void* const stream_;
  Status status_;
};

}  // namespace jrx::gpu::conv
