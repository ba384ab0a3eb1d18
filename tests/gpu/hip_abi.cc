// Every type and value that passes between the _rocm module and a HIP runtime.

#include <hip/hip_runtime_api.h>

#include <cstddef>

#include "gpu/runtime/hip_binding.cc"

static_assert(hipSuccess == 0);
static_assert(hipErrorNoDevice == 100);
static_assert(hipErrorInvalidImage == 200 && hipErrorNoBinaryForGpu == 209);
static_assert(hipDeviceAttributeMaxGridDimX == 29);
static_assert(hipDeviceAttributeMultiprocessorCount == 63);
static_assert(sizeof(hipError_t) == 4 && sizeof(hipDeviceAttribute_t) == 4);
static_assert(sizeof(hipStream_t) == sizeof(void*));

// hip_runtime.py has these.
static_assert(hipDeviceAttributeIntegrated == 16);
static_assert(offsetof(hipDeviceProp_t, gcnArchName) == (HIP_VERSION_MAJOR < 6 ? 396 : 1160));
static_assert(sizeof(hipDeviceProp_t) <= 4096);
