// Chooses the kernel of a convolution.
//
//                                coarse or fine    weights
//   many channels on both sides  tiled.h           tiled_weights.h
//   few, with channels last      sliding.h         sliding_weights.h
//   few, with channels first     planar.h          planar_weights.h
//   whatever those leave         direct.h          direct_weights.h
//   past Limits::max_index                large.h
//
// All but the last count and divide in 32 bits but address in 64, so an array may have more than
// 2^31 elements. Only its strides, its coordinates and the number of threads must stay within the
// bound. The last sums in float64, so it also takes a long gradient that has no room for its parts.
#include "gpu/launch.h"

#include "gpu/conv/direct.h"
#include "gpu/conv/direct_weights.h"
#include "gpu/conv/large.h"
#include "gpu/conv/planar.h"
#include "gpu/conv/planar_weights.h"
#include "gpu/conv/sliding.h"
#include "gpu/conv/sliding_weights.h"
#include "gpu/conv/tiled.h"
#include "gpu/conv/tiled_weights.h"

namespace jrx::gpu {
namespace {

// With fewer channels on either side, most of a tile would be padding.
constexpr int kLeastTiledChannels = 16;

bool is_tiled(const ConvProblem& problem) {
  return std::min(problem.coarse.channels, problem.fine.channels) >= kLeastTiledChannels;
}

// A kernel that declines has enqueued nothing.
ConvKernel launch_best(conv::Job& job) {
  using namespace conv;
  const bool of_weights = job.problem.result_role == Role::kWeights;
  if (is_tiled(job.problem)) {
    if (of_weights ? try_tiled_weights(job) : try_tiled(job)) return ConvKernel::kTiled;
  } else {
    if (of_weights ? try_sliding_weights(job) : try_sliding(job)) return ConvKernel::kSliding;
    if (of_weights ? try_planar_weights(job) : try_planar(job)) return ConvKernel::kPlanar;
    if (of_weights ? try_direct_weights(job) : try_direct(job)) return ConvKernel::kDirect;
  }
  launch_large(job);
  return ConvKernel::kLarge;
}

// So many instances of a job, from `first` on. They may use the whole workspace.
ConvProblem some_instances(const conv::Job& job, int64_t first, int64_t count) {
  ConvProblem some = job.problem;
  some.instances = std::min(count, some.instances - first);
  const auto skip = [&](Role role, int64_t size) {
    const conv::Buffer buffer = job.buffer(role);
    void* const data = static_cast<char*>(buffer.data) + first * size * size_of(buffer.dtype);
    if (role == some.result_role) {
      some.result = data;
    } else {
      some.operands[static_cast<int>(role)] = data;
    }
  };
  skip(job.gather.source.role, job.gather.source.size);
  skip(job.gather.target.role, job.gather.target.size);
  skip(Role::kWeights, job.gather.weights_size());
  return some;
}

}  // namespace

// A weight gradient keeps its parts there. The other two may copy their weights there.
int64_t workspace_bytes(const ConvProblem& problem) {
  const Limits limits;
  const conv::Job job(problem, limits, nullptr);
  if (problem.result_role == Role::kWeights) return conv::bytes_for_parts(job);
  const conv::Packing in_quads{job.gather.target.channels, conv::kQuad};
  return (is_tiled(problem) ? conv::tiled_packing(job) : in_quads).bytes(job);
}

Status enqueue(const ConvProblem& problem, const Limits& limits, void* stream) {
  const conv::Job whole(problem, limits, stream);
  // The weights of all instances in a launch share one 32-bit offset, and a copy pads them to
  // quads.
  const int64_t room =
      (limits.max_index - conv::kThreads) / conv::kQuad / whole.gather.weights_size();
  const int64_t count = room > 0 ? room : problem.instances;
  ConvKernel kernel{};
  for (int64_t first = 0; first < problem.instances; first += count) {
    const ConvProblem some = some_instances(whole, first, count);
    conv::Job job(some, limits, stream);
    kernel = launch_best(job);
    if (!job.status().ok()) return job.status();
  }
  count_call(kernel);
  return {};
}

}  // namespace jrx::gpu
