// Picks the kernel for a Pfaffian.
#include "gpu/launch.h"

#include "gpu/pfaffian/registers.h"
#include "gpu/pfaffian/tiles.h"

namespace jrx::gpu {
namespace {

using namespace pfaffian;

// The fewer threads a matrix has, the more matrices share each instruction of a pivot search, and
// the more rows share each read of LDS. A tile has up to 128 registers a thread.
template <class E>
Status launch_type(const PfaffianProblem& problem, const Limits& limits, void* stream) {
  constexpr int kWords = sizeof(E) / 4;
  using Of16 = SkewTile<E, 16, 8>;
  using Of32 = SkewTile<E, 32, kWords == 1 ? 8 : 16, kWords == 4 ? 2 : 1>;
  using Of64 = SkewTile<E, 64, 32, kWords>;
  if (problem.n == 2) return launch_registers<E, 2>(problem, limits, stream);
  if (problem.n == 4) return launch_registers<E, 4>(problem, limits, stream);
  if constexpr (kWords == 1) {
    if (problem.n == 6) return launch_registers<E, 6>(problem, limits, stream);
    if (problem.n == 8) return launch_registers<E, 8>(problem, limits, stream);
    return launch_first_fit<Of16, Of32, Of64>(problem, limits, stream);
  } else {
    return launch_first_fit<SkewTile<E, 8, 4>, Of16, Of32, Of64>(problem, limits, stream);
  }
}

}  // namespace

int64_t workspace_bytes(const PfaffianProblem&) { return 0; }

Status enqueue(const PfaffianProblem& problem, const Limits& limits, void* stream) {
  if (problem.n > kMaxGpuPfaffianOrder) {
    return Status::invalid("n = " + std::to_string(problem.n) + " is past a GPU's limit of " +
                           std::to_string(kMaxGpuPfaffianOrder) + "; use implementation='xla'");
  }
  if (problem.batch == 0) return {};
  return visit_matrix_type(problem.dtype, [&](auto tag) {
    return launch_type<typename decltype(tag)::Type>(problem, limits, stream);
  });
}

}  // namespace jrx::gpu
