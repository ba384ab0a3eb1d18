// What a kernel hides from its compiler, to save registers on AMD's GPUs and time in the executor.
#pragma once

#include "gpu/vendor.h"

// As JRX_DEVICE, for a long function in which no lanes meet. The executor compiles it once, and not
// for every caller and every family of matrix cores.
#ifdef JRX_GPU
#define JRX_LONG_DEVICE JRX_DEVICE
#else
#define JRX_LONG_DEVICE inline __attribute__((noinline))
#endif

namespace jrx::gpu {

// For JRX_LAUNCH_BOUNDS, in a kernel that needs all 168 registers of three waves. On gfx908 half of
// those would be accumulators, so it gets two.
#ifdef __gfx908__
constexpr int kWavesOf168Registers = 2;
#else
constexpr int kWavesOf168Registers = 3;
#endif

// For a kernel's only parameter. AMD's compiler loads all its members at the kernel's start, and
// holds them in scalar registers until their last use. Those read through this are loaded anew.
template <class Arguments>
JRX_DEVICE const Arguments& reloaded([[maybe_unused]] const Arguments& arguments) {
#ifdef __AMDGCN__
  unsigned zero;
  asm volatile("s_mov_b32 %0, 0" : "=s"(zero));
  // No named cast leaves an address space.
  return *(const Arguments*)((const __attribute__((address_space(4)))
                              uint64_t*)__builtin_amdgcn_kernarg_segment_ptr() +
                             zero);
#else
  return arguments;
#endif
}

// As `opaque_vector`, for an address in global memory. A chain of equal steps then stays one, where
// the compiler would keep each multiple of the step.
template <class T>
JRX_DEVICE const T* opaque_global(const T* address) {
#ifdef __AMDGCN__
  return (const T*)opaque_vector((const __attribute__((address_space(1))) T*)address);
#else
  return address;
#endif
}

}  // namespace jrx::gpu
