// What the kernels of a sum share: a block's size, its operand and its results.
#pragma once

#include "gpu/wave/vectors.h"
#include "numeric/narrow_float.h"

namespace jrx::gpu {

constexpr int kSumThreads = 256;
// The vectors that a thread asks for before it waits.
constexpr int kInFlight = 4;

// Of a 128-bit access to global memory. The host's code does not know the device's.
constexpr int kAccessAlignment = alignof(GlobalBits128);

// Whether `first`, and every address a multiple of `pitch` bytes from it, can start such an access.
JRX_DEVICE bool are_aligned(const void* first, int64_t pitch) {
  return (reinterpret_cast<uintptr_t>(first) | pitch) % kAccessAlignment == 0;
}

template <class A, class In>
JRX_DEVICE A widened(In x) {
  if constexpr (std::is_same_v<In, Half>) {
    return half_to_float(x);
  } else if constexpr (std::is_same_v<In, Bfloat>) {
    return from_bfloat<float>(uint32_t{static_cast<uint16_t>(x)});
  } else {
    return static_cast<A>(x);
  }
}

template <class Out, class A>
JRX_DEVICE Out narrowed(A x) {
  if constexpr (std::is_same_v<Out, Half>) {
    return float_to_half(x);
  } else if constexpr (std::is_same_v<Out, Bfloat>) {
    return static_cast<Bfloat>(to_bfloat<uint32_t>(x));
  } else {
    return x;
  }
}

// Where a pass leaves its sums: the call's result, or the parts of a split sum.
struct Results {
  void* first;
  int bytes;    // of one
  Dtype dtype;  // which matters only if that is 2

  // Calls store(first), with a pointer of their type. A is that of the sums.
  template <class A, class Store>
  JRX_DEVICE void visit(Store store) const {
    if constexpr (std::is_same_v<A, float>) {
      if (bytes == 2 && dtype == Dtype::kF16) return store(static_cast<Half*>(first));
      if (bytes == 2) return store(static_cast<Bfloat*>(first));
    }
    store(static_cast<A*>(first));
  }

  template <class A>
  JRX_DEVICE void put(int64_t index, A sum) const {
    visit<A>([&](auto* results) JRX_LAMBDA {
      results[index] = narrowed<std::remove_pointer_t<decltype(results)>>(sum);
    });
  }
};

}  // namespace jrx::gpu
