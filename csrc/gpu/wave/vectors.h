// Moves 16 bytes at a time between a thread's registers and memory.
#pragma once

#include "gpu/vendor.h"
#include "numeric/complex.h"

namespace jrx::gpu {

// The elements in 16 bytes.
template <class E>
constexpr int kPerVector = 16 / sizeof(E);

// One such piece, or several.
template <class E, int kCount = kPerVector<E>>
struct alignas(16) Vector {
  E elements[kCount];

  JRX_DEVICE void read(E* target) const {
    const Vector copy = *this;
    JRX_UNROLL
    for (int e = 0; e < kCount; ++e) target[e] = copy.elements[e];
  }

  JRX_DEVICE void write(const E* source) {
    Vector copy;
    JRX_UNROLL
    for (int e = 0; e < kCount; ++e) copy.elements[e] = source[e];
    *this = copy;
  }
};

template <class E>
JRX_DEVICE Vector<E>& vector_at(E* first) {
  return *reinterpret_cast<Vector<E>*>(first);
}

template <class E>
JRX_DEVICE const Vector<E>& vector_at(const E* first) {
  return *reinterpret_cast<const Vector<E>*>(first);
}

// result = c - a b for the elements of a vector, rounded as by `subtract_product`. CDNA has an
// instruction for two floats. With kSwapped it is c - b a, which rounds otherwise if complex.
template <bool kSwapped = false, class E, int kCount>
JRX_DEVICE void subtract_multiple(E (&result)[kCount], const E* c, E a, const E* b) {
  JRX_UNROLL
  for (int e = 0; e < kCount; ++e) {
    if constexpr (kSwapped && kIsComplex<E>) {
      result[e] = subtract_product(c[e], b[e], a);
      continue;
    }
#ifdef __AMDGCN__
    using Pair __attribute__((vector_size(8))) = float;
    if constexpr (std::is_same_v<E, float>) {
      const Pair x =
          __builtin_elementwise_fma(-Pair{a, a}, Pair{b[e], b[e + 1]}, Pair{c[e], c[e + 1]});
      result[e] = x[0], result[++e] = x[1];
      continue;
    } else if constexpr (std::is_same_v<E, Complex<float>>) {
      const Pair z{b[e].re, b[e].im};
      Pair x = __builtin_elementwise_fma(-Pair{a.re, a.re}, z, Pair{c[e].re, c[e].im});
      x = __builtin_elementwise_fma(Pair{a.im, -a.im}, Pair{z[1], z[0]}, x);
      result[e] = {x[0], x[1]};
      continue;
    }
#endif
    result[e] = subtract_product(c[e], a, b[e]);
  }
}

// As `pinned_vector`, and the elements are in neighbouring registers, as a wide access needs them.
template <class E, int kCount>
JRX_DEVICE void pin([[maybe_unused]] E (&elements)[kCount]) {
#ifdef __AMDGCN__
  JRX_UNROLL
  for (int e = 0; e < kCount; e += kPerVector<E>) {
    Vector<E> vector;
    vector.write(elements + e);
    bit_cast<Vector<E>>(pinned_vector(bit_cast<Bits128>(vector))).read(elements + e);
  }
#endif
}

// Reads a vector's elements from global memory.
template <class E, int kCount>
JRX_DEVICE void load_vector(const E* source, E (&target)[kCount]) {
  const bool is_wide = is_one_access(source);
  JRX_UNROLL
  for (int e = 0; e < kCount; e += kPerVector<E>) {
    if (is_wide) {
      bit_cast<Vector<E>>(*reinterpret_cast<const GlobalBits128*>(source + e)).read(target + e);
    } else {
      JRX_UNROLL
      for (int i = 0; i < kPerVector<E>; ++i) target[e + i] = source[e + i];
    }
  }
}

template <class E, int kCount>
JRX_DEVICE void store_vector(const E (&source)[kCount], E* target) {
  const bool is_wide = is_one_access(target);
  JRX_UNROLL
  for (int e = 0; e < kCount; e += kPerVector<E>) {
    if (is_wide) {
      Vector<E> vector;
      vector.write(source + e);
      *reinterpret_cast<GlobalBits128*>(target + e) = bit_cast<Bits128>(vector);
    } else {
      JRX_UNROLL
      for (int i = 0; i < kPerVector<E>; ++i) target[e + i] = source[e + i];
    }
  }
}

}  // namespace jrx::gpu
