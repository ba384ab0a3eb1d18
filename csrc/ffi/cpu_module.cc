// The Python module of the CPU back end.
#include <algorithm>

#include "cpu/dispatch.h"
#include "cpu/pages.h"
#include "ffi/module.h"

namespace jrx {
namespace {

cpu::Pool borrow(ffi::ThreadPool& threads) {
  return {std::max(1, static_cast<int>(threads.num_threads())),
          [&threads](std::function<void()> task) { threads.Schedule(std::move(task)); }};
}

struct Cpu {
  using Context = ffi::ThreadPool;
  static constexpr std::initializer_list<ffi::Traits> kTraits = {};
  static constexpr Processors kProcessors = kCpu;

  static void prepare_result(ffi::AnyBuffer result) {
    if (!is_empty(result)) cpu::prefer_huge_pages(result.untyped_data(), result.size_bytes());
  }

  template <class Problem>
  static Status run(const Problem& problem, ffi::ThreadPool& threads) {
    cpu::run(problem, borrow(threads));
    return {};
  }
};

}  // namespace

NB_MODULE(_cpu, module) {
  define_backend<Cpu>(module);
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
