// What the Python modules of all back ends have in common.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>

#include "ffi/handlers.h"
#include "plan/census.h"

namespace jrx {

namespace nb = nanobind;

inline nb::capsule capsule(XLA_FFI_Handler* handler) {
  return nb::capsule(reinterpret_cast<void*>(handler));
}

template <class Backend>
void define_backend(nb::module_& module) {
  nb::dict targets;
  targets[kDetTarget] = capsule(&Handlers<Backend>::det);
  targets[kSumTarget] = capsule(&Handlers<Backend>::sum);
  targets[kConvTarget] = capsule(&Handlers<Backend>::conv);
  module.attr("targets") = targets;
  module.attr("ffi_version") = nb::make_tuple(XLA_FFI_API_MAJOR, XLA_FFI_API_MINOR);
  module.def("kernel_calls", &kernel_calls, "How many calls each kernel has served.");
}

}  // namespace jrx
