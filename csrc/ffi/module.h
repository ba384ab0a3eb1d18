// What the Python modules of all back ends have in common.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "ffi/conv.h"
#include "ffi/det.h"
#include "ffi/dry_run.h"
#include "ffi/handlers.h"
#include "ffi/pfaffian.h"
#include "ffi/solve.h"
#include "ffi/sum.h"
#include "plan/operations.h"

namespace jrx {

namespace nb = nanobind;

// What an operation's `define` adds its targets and its queries to.
template <class Backend>
struct Exports {
  static constexpr Processors kProcessors = Backend::kProcessors;

  nb::module_& module;
  nb::dict targets{}, sizes{};

  template <class Target>
  void add_target() {
    XLA_FFI_Handler* const handler = &Handler<Backend, Target>::call;
    targets[Target::kName] = nb::capsule(reinterpret_cast<void*>(handler));
    if constexpr (kProcessors == kGpu) sizes[Target::kName] = nb::cpp_function(&workspace<Target>);
  }

  // The bytes that serve a call best. In `results`, the workspace may have any size.
  template <class Target>
  static int64_t workspace(std::vector<CallTypes::Array> operands,
                           std::vector<CallTypes::Array> results,
                           std::map<std::string, CallTypes::Attribute> attributes) {
    int64_t bytes = 0;
    dry_run(Target::signature(), &Target::decode, {operands, results, attributes},
            [&](const auto& problem) { bytes = Backend::workspace_bytes(problem); });
    return bytes;
  }
};

template <class Backend>
void define_backend(nb::module_& module) {
  Exports<Backend> exports{module};
#define JRX_DEFINE(Name) define(TypeTag<Name##Problem>{}, exports);
  JRX_FOR_EACH_OPERATION(JRX_DEFINE)
  module.attr("targets") = exports.targets;
  module.attr("workspace_bytes") = exports.sizes;  // by target; a CPU allocates its own
  module.attr("ffi_version") = nb::make_tuple(XLA_FFI_API_MAJOR, XLA_FFI_API_MINOR);
  module.def(
      "kernel_calls", [] { return kernel_calls(Backend::kProcessors); },
      "How many calls each kernel has served.");
}

}  // namespace jrx
