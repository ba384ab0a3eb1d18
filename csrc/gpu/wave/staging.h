// Moves a run of elements between global memory and LDS, 16 bytes a thread, fully coalesced.
// `place(i)` is the address in LDS of a piece's element i, and keeps vectors whole.
#pragma once

#include "gpu/wave/team.h"
#include "gpu/wave/vectors.h"

namespace jrx::gpu {

// The elements of a run that can be moved as vectors. The rest go one by one.
template <class E>
JRX_DEVICE int in_vectors(const E* run, int count) {
  return is_one_access(run) ? count & -kPerVector<E> : 0;
}

// Up to kLength elements. All their loads are in flight at once, and they pass through LDS a piece
// at a time.
template <class E, int kThreads, int kLength>
class IncomingRun {
  static constexpr int kStep = kThreads * kPerVector<E>;
  static constexpr int kLoads = (kLength + kStep - 1) / kStep;

 public:
  JRX_DEVICE IncomingRun(const E* source, int count)
      : source_(source), count_(count), whole_(in_vectors(source, count)) {
    if (whole_ == 0) return;
    const unsigned own = threadIdx.x * 16, last = whole_ * sizeof(E) - 16;
    JRX_UNROLL
    for (int load = 0; load < kLoads; ++load) {
      const unsigned offset = smaller(own + load * kThreads * 16, last);
      held_[load] =
          *reinterpret_cast<const GlobalBits128*>(reinterpret_cast<const char*>(source) + offset);
    }
  }

  // The piece's bounds are constants. What it has past the run's end is unspecified.
  template <class Place>
  JRX_DEVICE void stage(int begin, int end, Place place) const {
    const int own = threadIdx.x * kPerVector<E>;
    JRX_UNROLL
    for (int load = 0; load < kLoads; ++load) {
      const int first = load * kStep;
      if (first + kStep <= begin || first >= end) continue;
      if ((first >= begin || first + own >= begin) && (first + kStep <= end || first + own < end)) {
        *reinterpret_cast<Bits128*>(place(first + own - begin)) = held_[load];
      }
    }
    if (!JRX_RARELY(whole_ < count_)) return;
    __syncthreads();
    JRX_NO_UNROLL
    for (int i = larger(whole_, begin) + this_thread(); i < smaller(count_, end); i += kThreads) {
      *place(i - begin) = source_[i];
    }
  }

 private:
  const E* const source_;
  const int count_, whole_;
  Bits128 held_[kLoads];
};

// Up to kLength elements.
template <int kThreads, int kLength, class E, class Place>
JRX_DEVICE void stage_out(E* target, int count, Place place) {
  constexpr int kStep = kThreads * kPerVector<E>;
  const int whole = in_vectors(target, count), own = threadIdx.x * kPerVector<E>;
  JRX_UNROLL
  for (int first = 0; first < kLength; first += kStep) {
    if (own >= whole - first) break;
    *reinterpret_cast<GlobalBits128*>(target + first + static_cast<unsigned>(own)) =
        *reinterpret_cast<const Bits128*>(place(first + own));
  }
  if (!JRX_RARELY(whole < count)) return;
  JRX_NO_UNROLL
  for (int i = whole + this_thread(); i < count; i += kThreads) target[i] = *place(i);
}

}  // namespace jrx::gpu
