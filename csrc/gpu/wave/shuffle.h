// Lanes exchange values within groups of at most 32, so one kernel serves waves of 32 and of 64.
//
// With kAlone, a group may exchange values while the rest of its wave is elsewhere,
// which costs NVIDIA a check. Anything else must be reached by the whole wave together.
// A value is an integer of 32 or 64 bits, a float or a double.
#pragma once

#include "gpu/vendor.h"

namespace jrx::gpu {

#ifdef __NVCC__

// The lanes that take part, one bit each.
template <int kGroup, bool kAlone>
JRX_DEVICE unsigned members() {
  return kAlone ? ~0u >> (32 - kGroup) << (threadIdx.x & (32 - kGroup)) : ~0u;
}

#else

// AMD's lanes exchange 32 bits at a time.
template <class T, class Move>
JRX_DEVICE T move_words(T value, Move move) {
  if constexpr (sizeof(T) == 4) {
    return bit_cast<T>(move(bit_cast<int>(value)));
  } else {
    const uint64_t bits = bit_cast<uint64_t>(value);
    const uint64_t low = move_words(static_cast<uint32_t>(bits), move);
    const uint64_t high = move_words(static_cast<uint32_t>(bits >> 32), move);
    return bit_cast<T>(high << 32 | low);
  }
}

#endif

// The value held by lane `source` of this lane's group.
template <int kGroup, bool kAlone = false, class T>
JRX_DEVICE T shuffle(T value, int source) {
#if defined(__NVCC__)
  return __shfl_sync(members<kGroup, kAlone>(), value, source, kGroup);
#elif defined(__AMDGCN__)
  // In this form a constant source becomes the instruction's offset.
  const int first = threadIdx.x & (__builtin_amdgcn_wavefrontsize() - kGroup);
  const int address = 4 * first + 4 * source;
  return move_words(
      value, [=](int word) JRX_LAMBDA { return __builtin_amdgcn_ds_bpermute(address, word); });
#else
  return __shfl(value, source, kGroup);
#endif
}

// The value held by the lane whose index differs from this one's in the given bits.
template <int kGroup, bool kAlone = false, class T>
JRX_DEVICE T shuffle_xor(T value, int bits) {
#ifdef __NVCC__
  return __shfl_xor_sync(members<kGroup, kAlone>(), value, bits, kGroup);
#else
  return __shfl_xor(value, bits, kGroup);
#endif
}

// The same for the bits 1, 2, 7 or 15. AMD has these as DPP, a modifier of the instruction that
// uses the value.
template <int kGroup, bool kAlone, int kBits, class T>
JRX_DEVICE T shuffle_nearby(T value) {
  static_assert(kBits < kGroup && (kBits == 1 || kBits == 2 || kBits == 7 || kBits == 15));
#ifdef __NVCC__
  return shuffle_xor<kGroup, kAlone>(value, kBits);
#else
  return move_words(value, [](int word) JRX_LAMBDA {
    // quad_perm:[1,0,3,2], quad_perm:[2,3,0,1], row_half_mirror and row_mirror
    constexpr int kControl = kBits == 1 ? 0xb1 : kBits == 2 ? 0x4e : kBits == 7 ? 0x141 : 0x140;
    // With full masks and bound_ctrl no lane keeps an old value, so the move can be folded away.
    return __builtin_amdgcn_update_dpp(0, word, kControl, 0xf, 0xf, true);
  });
#endif
}

// The value held by one lane of the whole wave. All name the same lane, which is under 32. On AMD
// the result is in scalar registers.
template <class T>
JRX_DEVICE T wave_broadcast(T value, int lane) {
#ifdef __NVCC__
  return __shfl_sync(~0u, value, lane);
#else
  return move_words(value,
                    [=](int word) JRX_LAMBDA { return __builtin_amdgcn_readlane(word, lane); });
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
