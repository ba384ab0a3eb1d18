// The host's calls to HIP or CUDA. None allocates a buffer or waits for the GPU, so all are legal
// while a stream is captured.
//
// One binary meets many HIP runtimes. Use only calls, structs and enum values that are the same in
// all of them from 5.2 on, and forward each new call in hip_binding.cc.
#pragma once

#include <string>

#include "gpu/runtime/limits.h"
#include "gpu/vendor.h"
#include "plan/status.h"

namespace jrx::gpu {
namespace runtime {

#ifdef __NVCC__

using Stream = cudaStream_t;
inline constexpr auto kMaxBlocks = cudaDevAttrMaxGridDimX;
inline constexpr auto kComputeUnits = cudaDevAttrMultiProcessorCount;
inline constexpr int64_t kMaxGridThreads = INT64_MAX;

inline Status check(cudaError_t error, const char* action) {
  if (error == cudaSuccess) return {};
  return Status::internal(std::string(action) + " failed: " + cudaGetErrorString(error));
}

inline constexpr auto get_device = cudaGetDevice;
inline constexpr auto get_attribute = cudaDeviceGetAttribute;

inline cudaError_t launch_kernel(const void* kernel, dim3 blocks, dim3 threads, void** arguments,
                                 int lds_bytes, Stream stream) {
  return cudaLaunchKernel(kernel, blocks, threads, arguments, lds_bytes, stream);
}

#else

using Stream = hipStream_t;
inline constexpr auto kMaxBlocks = hipDeviceAttributeMaxGridDimX;
inline constexpr auto kComputeUnits = hipDeviceAttributeMultiprocessorCount;
inline constexpr int64_t kMaxGridThreads = UINT32_MAX;

inline Status check(hipError_t error, const char* action) {
  if (error == hipSuccess) return {};
  // HIP 7 keeps a thread's error until it is read, and jaxlib would take it for its next kernel's.
  static_cast<void>(hipGetLastError());
  const bool lacks_code = error == hipErrorNoBinaryForGpu || error == hipErrorInvalidImage;
  return Status::internal(std::string(action) + " failed: " + hipGetErrorString(error) +
                          (lacks_code ? "; use another GPU, or build jax_rocm_ext with this one's "
                                        "target in JRX_ROCM_ARCHITECTURES"
                                      : ""));
}

inline constexpr auto get_device = hipGetDevice;
inline constexpr auto get_attribute = hipDeviceGetAttribute;

inline hipError_t launch_kernel(const void* kernel, dim3 blocks, dim3 threads, void** arguments,
                                int lds_bytes, Stream stream) {
  return hipLaunchKernel(kernel, blocks, threads, arguments, lds_bytes, stream);
}

#endif

}  // namespace runtime

struct Grid {
  int64_t blocks;  // `launch` takes 1 to Limits::max_blocks
  int threads;
  int lds_bytes;  // to kMaxBlockLdsBytes, and all that the kernel uses: it declares no LDS
};

template <class Arguments>
Status launch(void (*kernel)(Arguments), Grid grid, void* stream, Arguments arguments) {
  if (grid.blocks < 1 || grid.blocks > INT32_MAX) {
    return Status::internal("cannot launch a grid of " + std::to_string(grid.blocks) + " blocks");
  }
  if (grid.lds_bytes > kMaxBlockLdsBytes) {
    return Status::internal("cannot launch a block with " + std::to_string(grid.lds_bytes) +
                            " bytes of LDS");
  }
  void* pointers[] = {&arguments};
  const dim3 blocks(static_cast<unsigned>(grid.blocks));
  const dim3 threads(static_cast<unsigned>(grid.threads));
  return runtime::check(
      runtime::launch_kernel(reinterpret_cast<const void*>(kernel), blocks, threads, pointers,
                             grid.lds_bytes, static_cast<runtime::Stream>(stream)),
      "kernel launch");
}

}  // namespace jrx::gpu
