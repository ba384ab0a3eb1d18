// The Python module of a GPU back end. The build defines:
//
//   JRX_GPU_MODULE         its name
//   JRX_GPU_ARCHITECTURES  a string of the targets that it has code for, separated by commas
//   JRX_GPU_TOOLKIT        optional: the version of a runtime that is linked in, 13000 for 13.0
//   JRX_GPU_LATE_RUNTIME   optional: no runtime is linked, and Python names one after the import

#include "ffi/module.h"
#include "gpu/launch.h"
#include "gpu/runtime/device.h"

#ifdef JRX_GPU_LATE_RUNTIME
#include "gpu/runtime/hip_binding.h"
#endif

namespace jrx {
namespace {

struct Gpu {
  using Context = ffi::PlatformStream<void*>;
  static constexpr std::initializer_list<ffi::Traits> kTraits = {ffi::Traits::kCmdBufferCompatible};
  static constexpr Processors kProcessors = kGpu;

  static void prepare_result(ffi::AnyBuffer) {}

  template <class Problem>
  static Status run(const Problem& problem, void* stream) {
    gpu::Limits limits;
    const Status status = gpu::current_limits(limits);
    return status.ok() ? gpu::enqueue(problem, limits, stream) : status;
  }

  template <class Problem>
  static int64_t workspace_bytes(const Problem& problem) {
    return gpu::workspace_bytes(problem);
  }
};

void define_gpu_backend(nb::module_& module) {
  define_backend<Gpu>(module);
  module.attr("architectures") = nb::tuple(nb::str(JRX_GPU_ARCHITECTURES).attr("split")(","));
#ifdef JRX_GPU_TOOLKIT
  module.attr("toolkit_version") = JRX_GPU_TOOLKIT;
#endif
#ifdef JRX_GPU_LATE_RUNTIME
  module.def("bind_runtime", &gpu::bind_hip_runtime, nb::arg("path"),
             "Launches through a runtime that is already loaded. Returns a problem, or ''.");
#endif
}

}  // namespace
}  // namespace jrx

// NB_MODULE pastes its argument, so the name has to be expanded first.
#define JRX_MODULE(name, variable) NB_MODULE(name, variable)

JRX_MODULE(JRX_GPU_MODULE, module) { jrx::define_gpu_backend(module); }
