// The only file that knows HIP from CUDA.
//
// Lanes exchange values within groups of at most 32, so one kernel serves waves of 32 and of 64.
// Every lane of a wave must reach a shuffle or a vote together.
//
// One binary meets many HIP runtimes. Use only calls, structs and enum values that are the same in
// all of them from 5.2 on, and forward each new call in hip_binding.cc.
#pragma once

#include <cstdint>
#include <string>

#include "plan/element.h"
#include "plan/status.h"

#ifdef __HIP__
#include <hip/hip_version.h>
// Headers before HIP 7 read a macro that current compilers no longer define.
#if HIP_VERSION_MAJOR < 7 && !defined(__AMDGCN_WAVEFRONT_SIZE)
#if defined(__HIP_DEVICE_COMPILE__) && !defined(__GFX9__)
#define __AMDGCN_WAVEFRONT_SIZE 32
#else
#define __AMDGCN_WAVEFRONT_SIZE 64
#endif
#endif
#endif

#ifdef __NVCC__
#include <cuda_runtime.h>
#else
#include <hip/hip_runtime.h>
#endif

// After the runtime, whose qualifiers it uses.
#include "numeric/narrow_float.h"

#define JRX_DEVICE __device__ __forceinline__

#if defined(__HIP__) && HIP_VERSION_MAJOR < 6
// HIP 5's __syncthreads calls this, and current device libraries no longer have it.
extern "C" JRX_DEVICE void __atomic_work_item_fence(unsigned, __memory_order order,
                                                    __memory_scope scope) {
  if (scope != __memory_scope_work_group || order == __memory_order_seq_cst) {
    __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "");
  } else if (order == __memory_order_acquire) {
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
  } else if (order == __memory_order_release) {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  } else {
    __builtin_amdgcn_fence(__ATOMIC_ACQ_REL, "workgroup");
  }
}
#endif

namespace jrx::gpu {

// The data that a thread can hold in registers, and work on, without crowding out other waves.
#ifdef __NVCC__
constexpr int kRegisterBytes = 512;
#else
constexpr int kRegisterBytes = 288;
#endif

// 16 bytes of any type. AMD's compiler keeps an array of these in registers, unlike one of structs.
#ifdef __NVCC__
using Bits128 = uint4;
#else
using Bits128 __attribute__((vector_size(16), may_alias)) = unsigned;
#endif

// The block's dynamic LDS, aligned to 16 bytes.
JRX_DEVICE unsigned char* dynamic_lds() {
  extern __shared__ __attribute__((aligned(16))) unsigned char lds[];
  return lds;
}

// The value held by lane `source` of this lane's group. T is a 32-bit integer, float or double.
template <int kGroup, class T>
JRX_DEVICE T shuffle(T value, int source) {
#ifdef __NVCC__
  return __shfl_sync(~0u, value, source, kGroup);
#else
  return __shfl(value, source, kGroup);
#endif
}

// The value held by the lane whose index differs from this one's in the given bits.
template <int kGroup, class T>
JRX_DEVICE T shuffle_xor(T value, int bits) {
#ifdef __NVCC__
  return __shfl_xor_sync(~0u, value, bits, kGroup);
#else
  return __shfl_xor(value, bits, kGroup);
#endif
}

// Whether the condition holds in any lane of the whole wave.
JRX_DEVICE bool wave_any(bool condition) {
#ifdef __NVCC__
  return __any_sync(~0u, condition);
#else
  return __any(condition);
#endif
}

// A value that is the same in every lane, with its origin hidden from AMD's compiler. Inside a loop
// this keeps each comparison with it from being hoisted, which would hold two scalar registers.
template <class T>
JRX_DEVICE T afresh(T value) {
#ifdef __AMDGCN__
  asm volatile("" : "+s"(value));
#endif
  return value;
}

// A GPU converts a float16 in one instruction.
JRX_DEVICE float half_to_float(Half x) {
#if defined(__AMDGCN__)
  return static_cast<float>(bit_cast<_Float16>(x));
#elif defined(__CUDA_ARCH__)
  float wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(static_cast<uint16_t>(x)));
  return wide;
#else
  return from_half<float>(uint32_t{static_cast<uint16_t>(x)});
#endif
}

JRX_DEVICE Half float_to_half(float x) {
#if defined(__AMDGCN__)
  return bit_cast<Half>(static_cast<_Float16>(x));
#elif defined(__CUDA_ARCH__)
  uint16_t bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
  return static_cast<Half>(bits);
#else
  return static_cast<Half>(to_half<uint32_t>(x));
#endif
}

// The host's calls. None of them allocates or waits, so all are legal while a stream is captured.
namespace runtime {

#ifdef __NVCC__

using Stream = cudaStream_t;
inline constexpr auto kMaxBlocks = cudaDevAttrMaxGridDimX;
inline constexpr auto kMaxLdsBytes = cudaDevAttrMaxSharedMemoryPerBlockOptin;
inline constexpr auto kComputeUnits = cudaDevAttrMultiProcessorCount;
inline constexpr int64_t kMaxGridThreads = INT64_MAX;

inline Status check(cudaError_t error, const char* action) {
  if (error == cudaSuccess) return {};
  return Status::internal(std::string(action) + " failed: " + cudaGetErrorString(error));
}

inline constexpr auto get_device = cudaGetDevice;
inline constexpr auto get_device_count = cudaGetDeviceCount;
inline constexpr auto get_attribute = cudaDeviceGetAttribute;

inline cudaError_t launch_kernel(const void* kernel, dim3 blocks, dim3 threads, void** arguments,
                                 int lds_bytes, Stream stream) {
  // More than 48 KiB takes an opt-in, which each device keeps for each kernel. Asking for all there
  // is means that one thread can never lower what another is about to use.
  if (lds_bytes > 48 * 1024) {
    int device = 0;
    int most = 0;
    cudaError_t error = get_device(&device);
    if (!error) error = get_attribute(&most, kMaxLdsBytes, device);
    if (!error) {
      error = cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, most);
    }
    if (error) return error;
  }
  return cudaLaunchKernel(kernel, blocks, threads, arguments, lds_bytes, stream);
}

#else

using Stream = hipStream_t;
inline constexpr auto kMaxBlocks = hipDeviceAttributeMaxGridDimX;
inline constexpr auto kMaxLdsBytes = hipDeviceAttributeMaxSharedMemoryPerBlock;
inline constexpr auto kComputeUnits = hipDeviceAttributeMultiprocessorCount;
inline constexpr int64_t kMaxGridThreads = UINT32_MAX;

inline Status check(hipError_t error, const char* action) {
  if (error == hipSuccess) return {};
  // HIP 7 keeps a thread's error until it is read, and jaxlib would take it for its next kernel's.
  static_cast<void>(hipGetLastError());
  return Status::internal(std::string(action) + " failed: " + hipGetErrorString(error));
}

inline constexpr auto get_device = hipGetDevice;
inline constexpr auto get_device_count = hipGetDeviceCount;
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
  int lds_bytes;  // all that the kernel uses: it declares no LDS of its own
};

template <class Arguments>
Status launch(void (*kernel)(Arguments), Grid grid, void* stream, Arguments arguments) {
  if (grid.blocks < 1 || grid.blocks > INT32_MAX) {
    return Status::internal("cannot launch a grid of " + std::to_string(grid.blocks) + " blocks");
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
