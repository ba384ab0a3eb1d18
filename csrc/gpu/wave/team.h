// The threads that work on one matrix: from one thread to a block of 512. All teams of a block keep
// in step, so each must make the same calls, unless a team is a single thread.
#pragma once

#include "gpu/wave/group.h"
#include "gpu/wave/vectors.h"

namespace jrx::gpu {

// What follows from this index is worked out where it is needed, and not kept through a loop.
JRX_DEVICE int this_thread() {
  const unsigned thread = pinned_vector<unsigned>(threadIdx.x);
  return thread & 1023;
}

template <class Layout>
JRX_DEVICE Layout& lds_as() {
  return *reinterpret_cast<Layout*>(dynamic_lds());
}

// A team that is one group may be kAlone instead, as in shuffle.h.
template <int kThreads, bool kAlone = false>
class Team {
  // A large team combines values in groups of so many lanes, and then across those through LDS.
  static constexpr int kGroup = 16;
  static constexpr int kGroups = kThreads / kGroup;

 public:
  static constexpr int kSize = kThreads;
  static constexpr bool kIsGroup = kSize <= 32;

  struct alignas(16) Mailbox {
    unsigned char sent[16], partials[kGroups > 1 ? 8 * kGroups : 16];
  };

  // A group needs no mailbox.
  JRX_DEVICE Team() : mailbox_(nullptr) {}
  JRX_DEVICE explicit Team(Mailbox* in_lds) : mailbox_(in_lds) {}

  JRX_DEVICE static int member() { return this_thread() & (kSize - 1); }

  JRX_DEVICE static void sync() {
    if constexpr (kSize > 1) __syncthreads();
  }

  // Combines the members' values, and gives each the result.
  template <class T, class Combine>
  JRX_DEVICE T reduce(T value, Combine combine) const {
    if constexpr (kIsGroup) {
      return group_reduce<kSize, kAlone>(value, combine);
    } else {
      T* const partials = reinterpret_cast<T*>(mailbox_->partials);
      const unsigned own = threadIdx.x % kSize;
      value = group_reduce<kGroup>(value, combine);
      if (own % kGroup == 0) partials[own / kGroup] = value;
      sync();
      value = partials[own % kGroups];
      sync();
      return group_reduce<kGroups>(value, combine);
    }
  }

  JRX_DEVICE int sum(int value) const { return reduce(value, Plus{}); }

  JRX_DEVICE int any(bool condition) const {
    if constexpr (kSize < 64) {
      return reduce(int{condition}, Larger{});
    } else {
      int* const votes = reinterpret_cast<int*>(mailbox_->partials);
      const unsigned own = threadIdx.x % kSize;
      const bool in_wave = wave_any(condition);
      if (own % 32 == 0) votes[own / 32] = in_wave;
      sync();
      int found = 0;
      JRX_UNROLL
      for (int part = 0; part < kSize / 32; ++part) found |= votes[part];
      sync();
      // In a scalar register, so that a branch on it masks no lanes.
      return wave_broadcast(found, 0);
    }
  }

  // Gives all members the elements of member `source`, from element `first` on. A `reduce` must
  // come between two calls.
  template <class E, int kCount>
  JRX_DEVICE void broadcast(E (&elements)[kCount], int first, int source) const {
    if constexpr (kIsGroup) {
      JRX_UNROLL
      for (int e = 0; e < kCount; ++e) {
        if (e >= first) elements[e] = shuffle<kSize, kAlone>(elements[e], source);
      }
    } else {
      static_assert(kCount == kPerVector<E>);
      Vector<E>& sent = *reinterpret_cast<Vector<E>*>(mailbox_->sent);
      if (static_cast<int>(threadIdx.x % kSize) == source) sent.write(elements);
      sync();
      sent.read(elements);
    }
  }

 private:
  Mailbox* const mailbox_;
};

}  // namespace jrx::gpu
