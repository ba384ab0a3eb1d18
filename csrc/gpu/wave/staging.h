// Moves a run of elements between global memory and LDS, 16 bytes a thread, fully coalesced.
#pragma once

#include "gpu/vendor.h"
#include "numeric/real.h"

namespace jrx::gpu {

// What follows from this index is worked out where it is needed, and not kept through a loop.
JRX_DEVICE int this_thread() { return pinned_vector(static_cast<int>(threadIdx.x)); }

// The elements in 16 bytes.
template <class E>
constexpr int kPerVector = 16 / sizeof(E);

template <class E>
struct alignas(16) Vector {
  E elements[kPerVector<E>];
};

template <class E>
JRX_DEVICE Vector<E>& vector_at(E* first) {
  return *reinterpret_cast<Vector<E>*>(first);
}

template <class E>
JRX_DEVICE const Vector<E>& vector_at(const E* first) {
  return *reinterpret_cast<const Vector<E>*>(first);
}

// Copies one element, or one vector, from LDS to registers.
template <int kCount, class E>
JRX_DEVICE void copy_elements(const E* source, E* target) {
  if constexpr (kCount == 1) {
    *target = *source;
  } else {
    const Vector<E> vector = vector_at(source);
    JRX_UNROLL
    for (int i = 0; i < kCount; ++i) target[i] = vector.elements[i];
  }
}

// The elements of a run that can be moved as vectors. The rest go one by one.
template <class E>
JRX_DEVICE int in_vectors(const E* run, int count) {
  return reinterpret_cast<uintptr_t>(run) % 16 == 0 ? count & -kPerVector<E> : 0;
}

// `place(i)` is element i's address in LDS, and keeps vectors whole. Each thread has kDepth loads
// in flight.
template <int kThreads, int kDepth, class E, class Place>
JRX_DEVICE void stage_in(const E* source, int count, Place place) {
  constexpr int kStep = kThreads * kPerVector<E>;
  const int whole = in_vectors(source, count);
  JRX_NO_UNROLL
  for (int first = this_thread() * kPerVector<E>; first < whole; first += kDepth * kStep) {
    Bits128 held[kDepth];
    JRX_UNROLL
    for (int d = 0; d < kDepth; ++d) {
      const int at = smaller(first + d * kStep, whole - kPerVector<E>);
      held[d] = *reinterpret_cast<const Bits128*>(source + at);
    }
    JRX_UNROLL
    for (int d = 0; d < kDepth; ++d) {
      if (first + d * kStep < whole)
        *reinterpret_cast<Bits128*>(place(first + d * kStep)) = held[d];
    }
  }
  JRX_NO_UNROLL
  for (int i = whole + this_thread(); i < count; i += kThreads) *place(i) = source[i];
}

template <int kThreads, class E, class Place>
JRX_DEVICE void stage_out(E* target, int count, Place place) {
  const int whole = in_vectors(target, count);
  for (int i = this_thread() * kPerVector<E>; i < whole; i += kThreads * kPerVector<E>) {
    vector_at(target + i) = vector_at(place(i));
  }
  JRX_NO_UNROLL
  for (int i = whole + this_thread(); i < count; i += kThreads) target[i] = *place(i);
}

}  // namespace jrx::gpu
