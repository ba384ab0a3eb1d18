// The part of HIP that csrc/gpu uses, implemented on the host by runtime/.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#define __global__
#define __device__
#define __host__
#define __forceinline__ inline __attribute__((always_inline))

// Only dynamic LDS is modelled. On a static LDS variable this attribute does not compile.
#define __shared__ __attribute__((weak))

// See compile-kernel.
#define __launch_bounds__(threads, ...) \
  __attribute__((annotate("launch_bounds", static_cast<int>(threads))))

struct dim3 {
  unsigned x, y, z;
  constexpr dim3(unsigned width = 1, unsigned height = 1, unsigned depth = 1)
      : x(width), y(height), z(depth) {}
};

extern dim3 threadIdx, blockIdx, blockDim, gridDim;
extern int warpSize;

enum hipError_t {
  hipSuccess = 0,
  hipErrorInvalidValue = 1,
  hipErrorInvalidImage = 200,
  hipErrorNoBinaryForGpu = 209,
  hipErrorLaunchFailure = 719,
};
enum hipDeviceAttribute_t {
  hipDeviceAttributeMaxGridDimX,
  hipDeviceAttributeMultiprocessorCount,
};
using hipStream_t = struct ihipStream_t*;

hipError_t hipGetDevice(int* device);
hipError_t hipDeviceGetAttribute(int* value, hipDeviceAttribute_t attribute, int device);
hipError_t hipLaunchKernel(const void* function, dim3 blocks, dim3 threads, void** arguments,
                           size_t lds_bytes, hipStream_t stream);
const char* hipGetErrorString(hipError_t error);
// No error outlives its call here.
inline hipError_t hipGetLastError() { return hipSuccess; }

namespace executor {

// Threads meet in these calls and are told apart by their return address, so the compiler must
// neither merge two calls nor copy one.
#define JRX_COLLECTIVE __attribute__((convergent, nomerge, not_tail_called))
JRX_COLLECTIVE void barrier();
JRX_COLLECTIVE uint64_t read_lane(uint64_t bits, int source, int width);
JRX_COLLECTIVE int move_by_dpp(int word, int control);
JRX_COLLECTIVE int broadcast(int word, int lane);
JRX_COLLECTIVE bool vote(bool condition);
#undef JRX_COLLECTIVE

}  // namespace executor

__forceinline__ void __syncthreads() { executor::barrier(); }

__forceinline__ int __any(int condition) { return executor::vote(condition != 0); }

template <class T>
__forceinline__ T __shfl(T value, int source, int width = warpSize) {
  static_assert(std::is_arithmetic_v<T> && (sizeof(T) == 4 || sizeof(T) == 8));
  using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
  const uint64_t bits = executor::read_lane(__builtin_bit_cast(Bits, value), source, width);
  return __builtin_bit_cast(T, static_cast<Bits>(bits));
}

template <class T>
__forceinline__ T __shfl_xor(T value, int bits, int width = warpSize) {
  return __shfl(value, (static_cast<int>(threadIdx.x) & (width - 1)) ^ bits, width);
}

// Only with every row and bank enabled, so that no lane keeps its old value.
#define __builtin_amdgcn_update_dpp(old, word, control, rows, banks, bound) \
  ({                                                                        \
    static_assert((rows) == 0xf && (banks) == 0xf);                         \
    executor::move_by_dpp(word, control);                                   \
  })

__forceinline__ int __builtin_amdgcn_readlane(int word, int lane) {
  return executor::broadcast(word, lane);
}

__forceinline__ unsigned __popc(unsigned bits) { return __builtin_popcount(bits); }
__forceinline__ unsigned __popcll(uint64_t bits) { return __builtin_popcountll(bits); }
