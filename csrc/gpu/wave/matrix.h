// sums += left right, for matrices of 16 x kDepth and kDepth x 16 that are spread over kLanes
// aligned threads. It runs on matrix cores where the target has them at the type's full accuracy.
//
//   with_matrix_cores<T>([&](auto cores) { using Cores = decltype(cores); ... });
//
// T is Half, Bfloat, float or double. A lane holds kLeft, kRight and kSums elements of the three
// matrices, and left, right and sum give the place of its e-th. Several lanes may hold the same
// element of an operand, but only one holds each sum. An operand's elements come in runs of kRun
// consecutive terms of one row or column. All kLanes reach multiply_add together.
#pragma once

#include <type_traits>

#include "gpu/wave/matrix_instructions.h"

namespace jrx::gpu {

struct Place {
  int row, column;
};

JRX_DEVICE Place transposed(Place place) { return {place.column, place.row}; }

template <class T>
using SumOf = std::conditional_t<sizeof(T) == 2, float, T>;

// Fused multiply-adds, with nothing exchanged. A lane has 4 adjacent rows of 2 adjacent columns.
template <class T>
struct PlainCores {
  using Sum = SumOf<T>;
  static constexpr int kLanes = 32, kDepth = 1, kRun = 1, kLeft = 4, kRight = 2, kSums = 8;

  static JRX_DEVICE Place left(int lane, int e) { return {lane / 8 * 4 + e, 0}; }
  static JRX_DEVICE Place right(int lane, int e) { return {0, lane % 8 * 2 + e}; }
  static JRX_DEVICE Place sum(int lane, int e) {
    return {left(lane, e / 2).row, right(lane, e % 2).column};
  }

  static JRX_DEVICE void multiply_add(const T (&a)[kLeft], const T (&b)[kRight], Sum (&c)[kSums]) {
    JRX_UNROLL
    for (int e = 0; e < kSums; ++e)
      c[e] = jrx::multiply_add(widen(a[e / 2]), widen(b[e % 2]), c[e]);
  }

 private:
  static JRX_DEVICE Sum widen(T x) {
    if constexpr (std::is_same_v<T, Half>) {
      return half_to_float(x);
    } else if constexpr (std::is_same_v<T, Bfloat>) {
      return from_bfloat<float>(static_cast<uint32_t>(x));
    } else {
      return x;
    }
  }
};

// MFMA. gfx90a takes a subnormal Bfloat as zero.
template <class T>
struct CdnaCores {
  using Sum = SumOf<T>;
  static constexpr int kLanes = 64, kDepth = sizeof(T) == 2 ? 16 : 4;
  static constexpr int kRun = kDepth / 4, kLeft = kRun, kRight = kRun, kSums = 4;

  static JRX_DEVICE Place left(int lane, int e) { return {lane % 16, lane / 16 * kLeft + e}; }
  static JRX_DEVICE Place right(int lane, int e) { return transposed(left(lane, e)); }
  static JRX_DEVICE Place sum(int lane, int e) {
    return {sizeof(T) == 8 ? 4 * e + lane / 16 : lane / 16 * 4 + e, lane % 16};
  }

  static JRX_DEVICE void multiply_add(const T (&a)[kLeft], const T (&b)[kRight], Sum (&c)[kSums]) {
    matrix_instruction<CoreFamily::kCdna>(a, b, c);
  }
};

// WMMA on gfx11, where each half of the wave holds both operands whole.
template <class T>
struct Rdna3Cores {
  using Sum = float;
  static constexpr int kLanes = 32, kDepth = 16, kRun = 16, kLeft = 16, kRight = 16, kSums = 8;

  static JRX_DEVICE Place left(int lane, int e) { return {lane % 16, e}; }
  static JRX_DEVICE Place right(int lane, int e) { return transposed(left(lane, e)); }
  static JRX_DEVICE Place sum(int lane, int e) { return {2 * e + lane / 16, lane % 16}; }

  static JRX_DEVICE void multiply_add(const T (&a)[kLeft], const T (&b)[kRight], Sum (&c)[kSums]) {
    matrix_instruction<CoreFamily::kRdna3>(a, b, c);
  }
};

// WMMA on gfx12. AMD gives a lane two runs of 4 values of k. Numbering them as one run of 8, in
// both operands, forms the same products and lets a lane load its elements at once.
template <class T>
struct Rdna4Cores {
  using Sum = float;
  static constexpr int kLanes = 32, kDepth = 16, kRun = 8, kLeft = 8, kRight = 8, kSums = 8;

  static JRX_DEVICE Place left(int lane, int e) { return {lane % 16, lane / 16 * 8 + e}; }
  static JRX_DEVICE Place right(int lane, int e) { return transposed(left(lane, e)); }
  static JRX_DEVICE Place sum(int lane, int e) { return right(lane, e); }

  static JRX_DEVICE void multiply_add(const T (&a)[kLeft], const T (&b)[kRight], Sum (&c)[kSums]) {
    matrix_instruction<CoreFamily::kRdna4>(a, b, c);
  }
};

// mma.sync, whose result is 8 x 8 for double and otherwise 16 x 8. A float is rounded to TF32. As
// on gfx12, a lane's two runs of k are numbered as one.
template <class T>
struct NvidiaCores {
  using Sum = SumOf<T>;
  static constexpr int kLanes = 32, kRun = 8 / sizeof(T), kDepth = 4 * kRun;
  static constexpr int kLeft = 2 * kRun, kRight = kLeft, kSums = 8;

  static JRX_DEVICE Place left(int lane, int e) {
    return {e / kRun * 8 + lane / 4, lane % 4 * kRun + e % kRun};
  }
  static JRX_DEVICE Place right(int lane, int e) { return transposed(left(lane, e)); }
  static JRX_DEVICE Place sum(int lane, int e) {
    return {e / 2 % 2 * 8 + lane / 4, e / 4 * 8 + lane % 4 * 2 + e % 2};
  }

  static JRX_DEVICE void multiply_add(const T (&a)[kLeft], const T (&b)[kRight], Sum (&c)[kSums]) {
    JRX_UNROLL
    for (int half = 0; half < 2; ++half) {
      const T* const columns = b + half * kRun;
      if constexpr (sizeof(T) == 8) {
        matrix_instruction<CoreFamily::kNvidia>(a, columns, c + 4 * half);
        matrix_instruction<CoreFamily::kNvidia>(a + 1, columns, c + 4 * half + 2);
      } else if constexpr (sizeof(T) == 4) {  // the registers alternate between the two rows
        const T rows[] = {a[0], a[2], a[1], a[3]};
        matrix_instruction<CoreFamily::kNvidia>(rows, columns, c + 4 * half);
      } else {
        const T rows[] = {a[0], a[1], a[4], a[5], a[2], a[3], a[6], a[7]};
        matrix_instruction<CoreFamily::kNvidia>(rows, columns, c + 4 * half);
      }
    }
  }
};

template <class T, class Visit>
JRX_DEVICE void with_matrix_cores(const Visit& visit) {
#ifdef JRX_GPU
  if constexpr (kHasCores<CoreFamily::kCdna, T>) {
    visit(CdnaCores<T>{});
  } else if constexpr (kHasCores<CoreFamily::kRdna3, T>) {
    visit(Rdna3Cores<T>{});
  } else if constexpr (kHasCores<CoreFamily::kRdna4, T>) {
    visit(Rdna4Cores<T>{});
  } else if constexpr (kHasCores<CoreFamily::kNvidia, T>) {
    visit(NvidiaCores<T>{});
  } else {
    visit(PlainCores<T>{});
  }
#else
  // The executor has every family, and chooses as it runs.
  const CoreFamily family = executor::core_family();
  if (family == CoreFamily::kCdna) return visit(CdnaCores<T>{});
  if constexpr (kFamilyServes<CoreFamily::kRdna3, T>) {
    if (family == CoreFamily::kRdna3) return visit(Rdna3Cores<T>{});
    if (family == CoreFamily::kRdna4) return visit(Rdna4Cores<T>{});
  }
  if constexpr (kFamilyServes<CoreFamily::kNvidia, T>) {
    if (family == CoreFamily::kNvidia) return visit(NvidiaCores<T>{});
  }
  visit(PlainCores<T>{});
#endif
}

// The same, but NVIDIA's cores take a float too if its operands may be rounded to TF32.
template <class T, class Visit>
JRX_DEVICE void with_matrix_cores([[maybe_unused]] bool allows_tf32, const Visit& visit) {
#ifdef JRX_GPU
  if constexpr (std::is_same_v<T, float> && kHasCores<CoreFamily::kNvidia, Half>) {
    if (allows_tf32) return visit(NvidiaCores<T>{});
  }
#else
  if constexpr (std::is_same_v<T, float>) {
    if (allows_tf32 && executor::core_family() == CoreFamily::kNvidia) {
      return visit(NvidiaCores<T>{});
    }
  }
#endif
  with_matrix_cores<T>(visit);
}

}  // namespace jrx::gpu
