// What the lanes of a group, an aligned part of a wave, compute together.
#pragma once

#include "gpu/wave/shuffle.h"
#include "numeric/complex.h"

namespace jrx::gpu {

template <int kGroup, class R>
JRX_DEVICE Complex<R> shuffle(Complex<R> z, int source) {
  return {shuffle<kGroup>(z.re, source), shuffle<kGroup>(z.im, source)};
}

// Integers travel as 32-bit words.
template <int kGroup>
JRX_DEVICE uint32_t shuffle_xor(uint32_t value, int bits) {
  return shuffle_xor<kGroup>(static_cast<int>(value), bits);
}

template <int kGroup>
JRX_DEVICE uint64_t shuffle_xor(uint64_t value, int bits) {
  const uint64_t high = shuffle_xor<kGroup>(static_cast<uint32_t>(value >> 32), bits);
  return high << 32 | shuffle_xor<kGroup>(static_cast<uint32_t>(value), bits);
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

// Combines the values of a group, and gives every lane the result.
template <int kGroup, class T, class Combine>
JRX_DEVICE T group_reduce(T value, Combine combine) {
  JRX_UNROLL
  for (int bit = 1; bit < kGroup; bit *= 2) value = combine(value, shuffle_xor<kGroup>(value, bit));
  return value;
}

}  // namespace jrx::gpu
