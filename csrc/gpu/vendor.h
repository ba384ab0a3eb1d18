// The vendor's runtime, and what a single thread does differently under HIP and CUDA. Only this
// file, the primitives in wave/ and runtime/api.h know one from the other.
#pragma once

#include <cstdint>

#include "plan/dtype.h"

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

// The LDS that a thread may have without crowding out other waves, by the size of its elements.
#ifdef __NVCC__
constexpr int lds_bytes_per_thread(int) { return 528; }
#else
constexpr int lds_bytes_per_thread(int element_bytes) { return element_bytes == 4 ? 64 : 128; }
#endif

// 16 bytes of any type. AMD's compiler keeps an array of these in registers, unlike one of structs.
#ifdef __NVCC__
using Bits128 = uint4;
#else
using Bits128 __attribute__((vector_size(16), may_alias)) = unsigned;
#endif

// The same in global memory, where `is_one_access`. Only AMD's GPUs make do with a word's
// alignment.
#ifdef __AMDGCN__
typedef unsigned GlobalBits128 __attribute__((vector_size(16), may_alias, aligned(4)));
JRX_DEVICE bool is_one_access(const void*) { return true; }
#else
using GlobalBits128 = Bits128;
JRX_DEVICE bool is_one_access(const void* first) {
  return reinterpret_cast<uintptr_t>(first) % 16 == 0;
}
#endif

// A kernel's threads, and a bound on its registers that leaves room for so many waves on a SIMD:
// 256 registers for two, and 128 for four. RDNA counts in waves of 32, and its larger GPUs have
// half as many registers again.
#if defined(__NVCC__)
#define JRX_LAUNCH_BOUNDS(threads, waves) __launch_bounds__(threads, (waves) * 128 / (threads))
#elif defined(__gfx1100__) || defined(__gfx1200__) || defined(__gfx1201__)
#define JRX_LAUNCH_BOUNDS(threads, waves) __launch_bounds__(threads, 2 * (waves) + 2)
#elif defined(__GFX11__) || defined(__GFX12__)
#define JRX_LAUNCH_BOUNDS(threads, waves) __launch_bounds__(threads, 2 * (waves))
#else
#define JRX_LAUNCH_BOUNDS(threads, waves) __launch_bounds__(threads, waves)
#endif

// Keeps the code that depends on a condition out of the usual path.
#define JRX_RARELY(condition) __builtin_expect(static_cast<bool>(condition), false)

// The block's dynamic LDS, aligned to 16 bytes.
JRX_DEVICE unsigned char* dynamic_lds() {
  extern __shared__ __attribute__((aligned(16))) unsigned char lds[];
  return lds;
}

// A value that is the same in every lane, with its origin hidden from AMD's compiler. Inside a loop
// this keeps each comparison with it from being hoisted, which would hold two scalar registers.
JRX_DEVICE int opaque_scalar(int value) {
#ifdef __AMDGCN__
  // The compiler may have it in a vector register, and cannot move it from there by itself.
  asm volatile("" : "+v"(value));
  value = __builtin_amdgcn_readfirstlane(value);
#endif
  return value;
}

// A GPU converts a float16 in one instruction.
JRX_DEVICE float half_to_float(Half x) {
#if defined(__AMDGCN__)
  return static_cast<float>(bit_cast<_Float16>(x));
#elif defined(__CUDA_ARCH__)
  float single;
  asm("cvt.f32.f16 %0, %1;" : "=f"(single) : "h"(static_cast<uint16_t>(x)));
  return single;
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

}  // namespace jrx::gpu
