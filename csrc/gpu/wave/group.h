// What the lanes of a group, an aligned part of a wave, compute together.
#pragma once

#include "gpu/wave/shuffle.h"
#include "numeric/complex.h"

namespace jrx::gpu {

template <int kGroup, bool kAlone = false, class R>
JRX_DEVICE Complex<R> shuffle(Complex<R> z, int source) {
  return {shuffle<kGroup, kAlone>(z.re, source), shuffle<kGroup, kAlone>(z.im, source)};
}

struct Larger {
  template <class T>
  JRX_DEVICE T operator()(T a, T b) const {
    return larger(a, b);
  }
};

struct Plus {
  template <class T>
  JRX_DEVICE T operator()(T a, T b) const {
    return a + b;
  }
};

// Combines the values of a group in pairs, then pairs of pairs, and so on. If `combine` commutes,
// every lane gets the same bits, on either vendor's GPU.
template <int kGroup, bool kAlone = false, class T, class Combine>
JRX_DEVICE T group_reduce(T value, Combine combine) {
  static_assert(kGroup >= 1 && kGroup <= 32 && (kGroup & (kGroup - 1)) == 0);
  if constexpr (kGroup >= 2) value = combine(value, shuffle_nearby<kGroup, kAlone, 1>(value));
  if constexpr (kGroup >= 4) value = combine(value, shuffle_nearby<kGroup, kAlone, 2>(value));
  // The lanes of each half agree by now, so any lane of the other half will do.
  if constexpr (kGroup >= 8) value = combine(value, shuffle_nearby<kGroup, kAlone, 7>(value));
  if constexpr (kGroup >= 16) value = combine(value, shuffle_nearby<kGroup, kAlone, 15>(value));
  if constexpr (kGroup >= 32) value = combine(value, shuffle<32, kAlone>(value, ~threadIdx.x % 32));
  return value;
}

}  // namespace jrx::gpu
