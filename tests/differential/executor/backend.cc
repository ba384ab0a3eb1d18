// The GPU's launchers and kernels on the host executor, with random limits and workspaces.
#include "../backend.h"

#include <mutex>

#include "../failure.h"
#include "gpu/launch.h"
#include "runtime/device.h"
#include "runtime/global_memory.h"

namespace jrx::differential {
namespace {

constexpr int kWorkspaceAlignment = 8;

gpu::Limits draw_limits(Random& random) {
  gpu::Limits limits;
  limits.max_blocks = random.one_in(2) ? random.size(40) : 1 << 22;
  limits.compute_units = random.size(304);
  if (random.one_in(4)) limits.max_index = random.size(1 << 20) - 1;
  if (random.one_in(2)) limits.max_chain = random.size(64);
  if (random.one_in(3)) limits.blocked_rows = random.one_of({1, 1, 1024, 4096});
  return limits;
}

struct Cores {
  const char* name;
  gpu::CoreFamily family;
};

Cores draw_cores(Random& random) {
  using enum gpu::CoreFamily;
  if (random.one_in(4)) return {"plain", kPlain};
  if (executor::settings.wave == 64) return {"cdna", kCdna};
  if (random.one_in(2)) return {"nvidia", kNvidia};
  return random.one_in(2) ? Cores{"rdna3", kRdna3} : Cores{"rdna4", kRdna4};
}

class ExecutorDevice : public Device {
 public:
  explicit ExecutorDevice(Random& random)
      : random_(random.bits(), 0),
        limits_(draw_limits(random_)),
        workspace_(random_.one_in(6) ? 0 : random_.size(1 << 22), 1),
        aligned_(random_.one_in(2)),
        cores_(draw_cores(random_)) {
    executor::settings.max_blocks = limits_.max_blocks;
    executor::settings.cores = cores_.family;
    executor::settings.seed = random_.bits();
    workspace_.alignment = kWorkspaceAlignment;
  }

  std::string settings() const override {
    return text(
        "max_blocks %ld, blocked_rows %d, compute_units %d, max_index %ld, max_chain %d, "
        "workspace %zu, %s, %s cores",
        limits_.max_blocks, limits_.blocked_rows, limits_.compute_units, limits_.max_index,
        limits_.max_chain, workspace_.bytes.size(), aligned_ ? "aligned" : "misaligned",
        cores_.name);
  }

  const void* operand(const Array& array) override {
    misalign(array);
    return memory_.add_operand(const_cast<unsigned char*>(array.bytes.data()), array.bytes.size());
  }

  void* result(Array& array) override {
    misalign(array);
    return memory_.add_result(array.bytes.data(), array.bytes.size());
  }

  void run(DetProblem problem) override {
    // Each matrix then takes several blocks, so a long batch would take the executor minutes.
    if (problem.n <= 3 || problem.batch > 16) limits_.blocked_rows = 0;
    gpu::initial_limits = limits_;
    workspace_.bytes.resize(gpu::workspace_bytes(problem));
    launch(gpu::enqueue, with_workspace(problem));
  }
  void run(PfaffianProblem problem) override { launch(gpu::enqueue, problem); }
  void run(SolveProblem problem) override { launch(gpu::enqueue, problem); }
  void run(SumProblem problem) override { launch(gpu::enqueue, with_workspace(problem)); }
  void run(ConvProblem problem) override {
    if (problem.result_role == Role::kWeights) avoid_slow_gradient(problem);
    launch(gpu::enqueue, with_workspace(problem));
  }

 private:
  // The 64-bit kernel gives each weight a block, and many of those take the executor minutes.
  void avoid_slow_gradient(const ConvProblem& problem) {
    const size_t weights = problem.instances * plan_gather(problem, Role::kCoarse).weights_size();
    if (weights <= 600) return;
    const gpu::Limits usual;
    limits_.max_index = usual.max_index;
    // A longer sum needs room for a part and for float64 totals.
    if (workspace_.bytes.size() < 12 * weights) limits_.max_chain = usual.max_chain;
  }

  void misalign(const Array& array) {
    const int places = aligned_ ? 1 : executor::kLineBytes / array.alignment;
    executor::settings.misalignment = random_.below(places) * array.alignment;
  }

  template <class Problem>
  Problem with_workspace(Problem problem) {
    problem.workspace = result(workspace_);
    problem.workspace_bytes = workspace_.bytes.size();
    return problem;
  }

  template <class Problem>
  void launch(Status (*launcher)(const Problem&, const gpu::Limits&, void*),
              const Problem& problem) {
    const Status status = launcher(problem, limits_, executor::xla_stream());
    if (!status.ok()) throw Failure{status.message};
    memory_.copy_results_to_host();
  }

  const std::lock_guard<std::mutex> lock_{executor::device_mutex};
  executor::GlobalMemory memory_;
  Random random_;
  gpu::Limits limits_;
  Array workspace_;
  const bool aligned_;
  const Cores cores_;
};

void select(const std::string& target) { executor::settings.wave = target == "wave32" ? 32 : 64; }

std::unique_ptr<Device> draw_device(Random& random) {
  return std::make_unique<ExecutorDevice>(random);
}

}  // namespace

const Backend& backend() {
  static const Backend gpu{{"wave32", "wave64"},         kGpu,
                           /*flushes_subnormals=*/false,
                           /*large_share=*/1.0 / 8,      select, draw_device};
  return gpu;
}

}  // namespace jrx::differential
