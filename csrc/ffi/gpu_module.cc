// The Python module of a GPU back end. The build defines:
//
//   JRX_GPU_MODULE         its name
//   JRX_GPU_ARCHITECTURES  a string of the targets that it has code for, separated by commas
//   JRX_GPU_TOOLKIT        optional: the version of a runtime that is linked in, 13000 for 13.0
//   JRX_GPU_LATE_RUNTIME   optional: no runtime is linked, and Python names one after the import

#include "ffi/module.h"
#include "gpu/conv.h"
#include "gpu/det.h"
#include "gpu/device.h"
#include "gpu/sum.h"

#ifdef JRX_GPU_LATE_RUNTIME
#include "gpu/hip_binding.h"
#endif

namespace jrx {
namespace {

template <class Launch, class Problem>
Status on_this_device(Launch launch, const Problem& problem, void* stream) {
  gpu::Limits limits;
  const Status status = gpu::current_limits(limits);
  return status.ok() ? launch(problem, limits, stream) : status;
}

struct Gpu {
  using Context = ffi::PlatformStream<void*>;
  static constexpr std::initializer_list<ffi::Traits> kTraits = {ffi::Traits::kCmdBufferCompatible};

  static Status run(const DetProblem& problem, void* stream) {
    if (problem.cofactors) return Status::invalid("outputs may name cofactors only on a CPU");
    return on_this_device(gpu::launch_det, problem, stream);
  }
  static Status run(const SumProblem& problem, void* stream) {
    return on_this_device(gpu::launch_sum, problem, stream);
  }
  static Status run(const ConvProblem& problem, void* stream) {
    return on_this_device(gpu::launch_conv, problem, stream);
  }
};

void define_gpu_backend(nb::module_& module) {
  define_backend<Gpu>(module);
  module.attr("architectures") = nb::tuple(nb::str(JRX_GPU_ARCHITECTURES).attr("split")(","));
  module.def("lds_bytes", &gpu::least_lds_bytes, "The LDS that a block may use on every device.");
  module.def("max_det_order", &gpu::max_det_order, nb::arg("element_bytes"), nb::arg("lds_bytes"),
             "The largest n that the determinant kernels take.");
#ifdef JRX_GPU_TOOLKIT
  module.attr("toolkit_version") = JRX_GPU_TOOLKIT;
#endif
#ifdef JRX_GPU_LATE_RUNTIME
  module.def("bind_runtime", &gpu::bind_hip_runtime, nb::arg("path"),
             "Hands the kernels to a runtime that is already loaded. Returns a problem, or ''.");
#endif
}

}  // namespace
}  // namespace jrx

// NB_MODULE pastes its argument, so the name has to be expanded first.
#define JRX_MODULE(name, variable) NB_MODULE(name, variable)

JRX_MODULE(JRX_GPU_MODULE, module) { jrx::define_gpu_backend(module); }
