// Lanes exchange values within groups of at most 32, so one kernel serves waves of 32 and of 64.
// Every lane of a wave must reach a shuffle or a vote together.
#pragma once

#include "gpu/vendor.h"

namespace jrx::gpu {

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

}  // namespace jrx::gpu
