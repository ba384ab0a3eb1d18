// The Python module of the CPU back end.
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "cpu/cofactors.h"
#include "cpu/conv/run.h"
#include "cpu/kernels.h"
#include "cpu/pages.h"
#include "ffi/module.h"

namespace jrx {
namespace {

cpu::Pool borrow(ffi::ThreadPool& threads) {
  return {std::max(1, static_cast<int>(threads.num_threads())),
          [&threads](std::function<void()> task) { threads.Schedule(std::move(task)); }};
}

int64_t result_elements(const ConvProblem& problem) {
  const Gather gather = plan_gather(problem, Role::kCoarse);
  const int64_t by_role[] = {gather.target.size, gather.source.size, gather.weights_size()};
  return problem.instances * by_role[static_cast<int>(problem.result_role)];
}

struct Cpu {
  using Context = ffi::ThreadPool;
  static constexpr std::initializer_list<ffi::Traits> kTraits = {};

  static Status run(const DetProblem& problem, ffi::ThreadPool& threads) {
    const int64_t bytes = problem.batch * problem.n * problem.n * size_of(problem.dtype);
    if (problem.inverse) cpu::prefer_huge_pages(problem.inverse, bytes);
    (problem.cofactors ? cpu::run_cofactors : cpu::active_instruction_set().det)(problem,
                                                                                 borrow(threads));
    return {};
  }

  static Status run(const SumProblem& problem, ffi::ThreadPool& threads) {
    cpu::prefer_huge_pages(problem.result, problem.shape.outputs() * problem.result_bytes);
    cpu::active_instruction_set().sum(problem, borrow(threads));
    return {};
  }

  static Status run(const ConvProblem& problem, ffi::ThreadPool& threads) {
    cpu::prefer_huge_pages(problem.result, result_elements(problem) * problem.result_bytes);
    cpu::run_conv(problem, borrow(threads));
    return {};
  }
};

}  // namespace

NB_MODULE(_cpu, module) {
  define_backend<Cpu>(module);
  module.attr("targets")[kInterleavedDetTarget] = capsule(&Handlers<Cpu>::interleaved_det);
  module.def("instruction_sets", &cpu::usable_instruction_sets,
             "The instruction sets that this machine can run, the fastest first.");
  module.def(
      "instruction_set", [] { return cpu::active_instruction_set().name; },
      "The instruction set in use.");
  module.def(
      "use_instruction_set",
      [](const std::string& name) {
        const Status status = cpu::use_instruction_set(name);
        if (!status.ok()) throw nb::value_error(status.message.c_str());
      },
      nb::arg("name"), "Switches all later calls, of compiled programs too, to another set.");
}

}  // namespace jrx
