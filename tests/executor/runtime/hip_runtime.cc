// The host side of HIP. A launch is checked against the hardware's limits and runs at once.
#include <hip/hip_runtime.h>

#include <cfenv>
#include <string>

#include "runtime/device.h"
#include "runtime/fault.h"
#include "runtime/kernel.h"
#include "runtime/scheduler.h"

namespace executor {
namespace {

std::string last_fault;

void require_range(const char* what, uint64_t value, uint64_t least, uint64_t most) {
  if (value >= least && value <= most) return;
  throw Fault(text("a launch may have ", least, " to ", most, " ", what, ", not ", value));
}

void check_limits(const Kernel& kernel, dim3 blocks, dim3 threads, size_t lds_bytes) {
  if (blocks.y != 1 || blocks.z != 1 || threads.y != 1 || threads.z != 1) {
    throw Fault("the executor runs one-dimensional launches only");
  }
  require_range("blocks", blocks.x, 1, settings.max_blocks);
  require_range("threads a block", threads.x, 1, kernel.max_threads());
  require_range("threads in all", uint64_t{blocks.x} * threads.x, 1, UINT32_MAX);
  require_range("bytes of LDS", lds_bytes, 0, settings.lds_bytes);
}

// XLA's CPU threads flush subnormal numbers to zero. A GPU keeps them.
class KeepSubnormals {
 public:
  KeepSubnormals() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~KeepSubnormals() { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_;
};

void launch(const Kernel& kernel, dim3 blocks, dim3 threads, size_t lds_bytes, hipStream_t stream) {
  if (stream != xla_stream()) throw Fault("the launch is not on XLA's stream");
  check_limits(kernel, blocks, threads, lds_bytes);
  ++counters.launches;
  const KeepSubnormals keep_subnormals;
  run_grid(kernel, blocks.x, static_cast<int>(threads.x), static_cast<int>(lds_bytes));
}

}  // namespace
}  // namespace executor

hipError_t hipLaunchKernel(const void* function, dim3 blocks, dim3 threads, void** arguments,
                           size_t lds_bytes, hipStream_t stream) {
  try {
    executor::launch(executor::Kernel(function, arguments[0]), blocks, threads, lds_bytes, stream);
    return hipSuccess;
  } catch (const executor::Fault& fault) {
    executor::last_fault = fault.what();
    return hipErrorLaunchFailure;
  }
}

const char* hipGetErrorString(hipError_t error) {
  if (error == hipErrorLaunchFailure) return executor::last_fault.c_str();
  return error == hipSuccess ? "no error" : "invalid argument";
}

hipError_t hipGetDevice(int* device) {
  *device = executor::device_number;
  return hipSuccess;
}

hipError_t hipDeviceGetAttribute(int* value, hipDeviceAttribute_t attribute, int) {
  switch (attribute) {
    case hipDeviceAttributeMaxGridDimX:
      *value = executor::settings.max_blocks;
      return hipSuccess;
    case hipDeviceAttributeMultiprocessorCount:
      *value = 2;
      return hipSuccess;
  }
  return hipErrorInvalidValue;
}
