// The matrix instructions of the target being compiled for. Kernels use matrix.h.
//
// kHasCores<kFamily, T> says whether the target has that family's instruction for T. If so,
// matrix_instruction<kFamily>(a, b, c) issues it on a lane's elements, in the registers' order.
#pragma once

#include <type_traits>

#include "gpu/vendor.h"
#include "gpu/wave/matrix_family.h"

#ifndef JRX_GPU
#include <matrix_models.h>  // the host executor's
#endif

namespace jrx::gpu {

#ifdef __AMDGCN__

template <class T, int kCount>
using Registers __attribute__((ext_vector_type(kCount))) = T;

template <class Element, int kCount, class T>
JRX_DEVICE Registers<Element, kCount> to_registers(const T* elements) {
  Registers<Element, kCount> registers;
  JRX_UNROLL
  for (int e = 0; e < kCount; ++e) registers[e] = bit_cast<Element>(elements[e]);
  return registers;
}

template <class Vector, class T>
JRX_DEVICE void from_registers(Vector registers, T* elements) {
  JRX_UNROLL
  for (unsigned e = 0; e < sizeof(Vector) / sizeof(T); ++e) elements[e] = registers[e];
}

#endif

// Only CDNA multiplies float32 in full, and RDNA has nothing for float64.
template <CoreFamily kFamily, class T>
constexpr bool kFamilyServes = sizeof(T) == 2 || kFamily == CoreFamily::kCdna ||
                               (kFamily == CoreFamily::kNvidia && sizeof(T) == 8);

#if defined(__gfx908__) || defined(__gfx90a__) || defined(__gfx942__) || defined(__gfx950__) || \
    defined(__gfx9_4_generic__)

#ifdef __gfx908__
template <CoreFamily kFamily, class T>
constexpr bool kHasCores =
    kFamily == CoreFamily::kCdna && (std::is_same_v<T, float> || std::is_same_v<T, Half>);
#else
template <CoreFamily kFamily, class T>
constexpr bool kHasCores = kFamily == CoreFamily::kCdna;
#endif

template <CoreFamily, class T, class Sum>
JRX_DEVICE void matrix_instruction(const T* a, const T* b, Sum* c) {
  auto sums = to_registers<Sum, 4>(c);
  if constexpr (std::is_same_v<T, float>) {
    sums = __builtin_amdgcn_mfma_f32_16x16x4f32(*a, *b, sums, 0, 0, 0);
  } else if constexpr (std::is_same_v<T, double>) {
    sums = __builtin_amdgcn_mfma_f64_16x16x4f64(*a, *b, sums, 0, 0, 0);
  } else if constexpr (std::is_same_v<T, Half>) {
    const auto left = to_registers<_Float16, 4>(a), right = to_registers<_Float16, 4>(b);
#ifdef __gfx90a__
    // Its instruction for float16 takes all numbers under 2^-14 as zero, as many gradients are.
    JRX_UNROLL
    for (int e = 0; e < 4; ++e) {
      sums = __builtin_amdgcn_mfma_f32_16x16x4f32(left[e], right[e], sums, 0, 0, 0);
    }
#else
    sums = __builtin_amdgcn_mfma_f32_16x16x16f16(left, right, sums, 0, 0, 0);
#endif
  } else {
    const auto left = to_registers<short, 4>(a), right = to_registers<short, 4>(b);
    sums = __builtin_amdgcn_mfma_f32_16x16x16bf16_1k(left, right, sums, 0, 0, 0);
  }
  from_registers(sums, c);
}

#elif defined(__GFX11__)

template <CoreFamily kFamily, class T>
constexpr bool kHasCores = kFamily == CoreFamily::kRdna3 && kFamilyServes<kFamily, T>;

template <CoreFamily, class T>
JRX_DEVICE void matrix_instruction(const T* a, const T* b, float* c) {
  using Element = std::conditional_t<std::is_same_v<T, Half>, _Float16, short>;
  const auto left = to_registers<Element, 16>(a), right = to_registers<Element, 16>(b);
  const auto sums = to_registers<float, 8>(c);
  if constexpr (std::is_same_v<T, Half>) {
    from_registers(__builtin_amdgcn_wmma_f32_16x16x16_f16_w32(left, right, sums), c);
  } else {
    from_registers(__builtin_amdgcn_wmma_f32_16x16x16_bf16_w32(left, right, sums), c);
  }
}

#elif defined(__gfx1200__) || defined(__gfx1201__) || defined(__gfx12_generic__)

template <CoreFamily kFamily, class T>
constexpr bool kHasCores = kFamily == CoreFamily::kRdna4 && kFamilyServes<kFamily, T>;

template <CoreFamily, class T>
JRX_DEVICE void matrix_instruction(const T* a, const T* b, float* c) {
  using Element = std::conditional_t<std::is_same_v<T, Half>, _Float16, short>;
  const auto left = to_registers<Element, 8>(a), right = to_registers<Element, 8>(b);
  const auto sums = to_registers<float, 8>(c);
  if constexpr (std::is_same_v<T, Half>) {
    from_registers(__builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12(left, right, sums), c);
  } else {
    from_registers(__builtin_amdgcn_wmma_f32_16x16x16_bf16_w32_gfx12(left, right, sums), c);
  }
}

#elif defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800

template <CoreFamily kFamily, class T>
constexpr bool kHasCores = kFamily == CoreFamily::kNvidia && kFamilyServes<kFamily, T>;

template <class T>
JRX_DEVICE uint32_t to_register(const T* pair) {
  return static_cast<uint32_t>(pair[0]) | static_cast<uint32_t>(pair[1]) << 16;
}

JRX_DEVICE uint32_t to_tf32(float x) {
  uint32_t bits;
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(x));
  return bits;
}

#define JRX_MMA_16_BITS(type)                                                           \
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." type "." type                   \
               ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"   \
               : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])                         \
               : "r"(to_register(a)), "r"(to_register(a + 2)), "r"(to_register(a + 4)), \
                 "r"(to_register(a + 6)), "r"(to_register(b)), "r"(to_register(b + 2)))

// Volatile, so that the compiler moves none into a branch that part of the wave takes.
template <CoreFamily, class T, class Sum>
JRX_DEVICE void matrix_instruction(const T* a, const T* b, Sum* c) {
  if constexpr (std::is_same_v<T, double>) {
    asm volatile("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};"
                 : "+d"(c[0]), "+d"(c[1])
                 : "d"(*a), "d"(*b));
  } else if constexpr (std::is_same_v<T, float>) {
    asm volatile(
        "mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, "
        "{%8, %9}, {%0, %1, %2, %3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(to_tf32(a[0])), "r"(to_tf32(a[1])), "r"(to_tf32(a[2])), "r"(to_tf32(a[3])),
          "r"(to_tf32(b[0])), "r"(to_tf32(b[1])));
  } else if constexpr (std::is_same_v<T, Half>) {
    JRX_MMA_16_BITS("f16");
  } else {
    JRX_MMA_16_BITS("bf16");
  }
}

#undef JRX_MMA_16_BITS

#elif defined(JRX_GPU)  // any other GPU, and the compiler's pass for the host

template <CoreFamily, class T>
constexpr bool kHasCores = false;

template <CoreFamily, class T, class Sum>
JRX_DEVICE void matrix_instruction(const T* a, const T* b, Sum* c) = delete;

#else

template <CoreFamily kFamily, class T, class Sum>
JRX_DEVICE void matrix_instruction(const T* a, const T* b, Sum* c) {
  executor::multiply_matrices(kFamily, executor::kDtypeOf<T>, a, b, c);
}

#endif

}  // namespace jrx::gpu
