// Loads and stores of a *quad*: four neighbouring channels at one position.
//
// Where they are neighbours in memory too, and aligned, a quad is *vectorised* and moves as one
// vector. Otherwise it takes four accesses, which coalesce across lanes that run along the space.
#pragma once

#include "gpu/conv/job.h"
#include "gpu/wave/vectors.h"
#include "numeric/narrow_float.h"

namespace jrx::gpu::conv {

constexpr int kQuad = 4;

using Bits64 __attribute__((may_alias)) = uint64_t;

constexpr int64_t quads_in(int64_t channels) { return divide_up(channels, kQuad); }

template <class T>
JRX_DEVICE auto widened(T x) {
  if constexpr (std::is_same_v<T, Half>) {
    return half_to_float(x);
  } else if constexpr (std::is_same_v<T, Bfloat>) {
    return from_bfloat<float>(uint32_t{static_cast<uint16_t>(x)});
  } else {
    return x;
  }
}

template <class T, class A>
JRX_DEVICE T rounded(A x) {
  if constexpr (std::is_same_v<T, Half>) {
    return float_to_half(x);
  } else if constexpr (std::is_same_v<T, Bfloat>) {
    // As to_bfloat, for which AMD's compiler would branch.
    const uint32_t bits = bit_cast<uint32_t>(x);
    return static_cast<Bfloat>(select(x == x, bits + 0x7fff + (bits >> 16 & 1), ~0u) >> 16);
  } else {
    return x;
  }
}

// Element e of some words that hold a type of up to 32 bits.
template <class T>
JRX_LONG_DEVICE float element_of(const uint32_t* words, int e) {
  if constexpr (std::is_same_v<T, Half>) {
    return widened(Half{static_cast<uint16_t>(words[e / 2] >> 16 * (e % 2))});
  } else if constexpr (std::is_same_v<T, Bfloat>) {
    return bit_cast<float>(e % 2 ? words[e / 2] & 0xffff0000 : words[e / 2] << 16);
  } else {
    return bit_cast<float>(words[e]);
  }
}

// A vectorised quad is 64 bits of a 16-bit type, one vector of float32 or two of float64.
template <class T, class A>
JRX_DEVICE void read_vectorised(const T* first, A* quad) {
  if constexpr (std::is_enum_v<T>) {
    const uint64_t bits = *reinterpret_cast<const uint64_t*>(first);
    JRX_UNROLL
    for (int e = 0; e < kQuad; ++e) quad[e] = widened(T{static_cast<uint16_t>(bits >> 16 * e)});
  } else {
    JRX_UNROLL
    for (int at = 0; at < kQuad; at += kPerVector<T>) {
      const auto vector = bit_cast<Vector<T>>(*reinterpret_cast<const Bits128*>(first + at));
      JRX_UNROLL
      for (int e = 0; e < kPerVector<T>; ++e) quad[at + e] = vector.elements[e];
    }
  }
}

template <class T, class A>
JRX_DEVICE void write_vectorised(T* first, const A* quad) {
  if constexpr (std::is_enum_v<T>) {
    uint64_t bits = 0;
    JRX_UNROLL
    for (int e = 0; e < kQuad; ++e) bits |= static_cast<uint64_t>(rounded<T>(quad[e])) << 16 * e;
    *reinterpret_cast<uint64_t*>(first) = bits;
  } else {
    JRX_UNROLL
    for (int at = 0; at < kQuad; at += kPerVector<T>) {
      Vector<T> vector;
      JRX_UNROLL
      for (int e = 0; e < kPerVector<T>; ++e) vector.elements[e] = quad[at + e];
      *reinterpret_cast<Bits128*>(first + at) = bit_cast<Bits128>(vector);
    }
  }
}

// How a quad lies in memory.
struct QuadShape {
  int stride;
  int channels;  // that exist from its first on: at least one, and perhaps more than four
  bool vectorised;
};

// Reads several quads with all their loads in flight. A channel that does not exist repeats the
// last.
template <class T, class A, class Offset, int kCount>
JRX_LONG_DEVICE void load_quads(const void* data, const Offset (&offsets)[kCount], QuadShape shape,
                                A (&quads)[kCount][kQuad]) {
  const T* const array = static_cast<const T*>(data);
  if (shape.vectorised) {
    JRX_UNROLL
    for (int i = 0; i < kCount; ++i) read_vectorised(array + offsets[i], quads[i]);
    return;
  }
  JRX_UNROLL
  for (int e = 0; e < kQuad; ++e) {
    const T* const channel = array + Offset{smaller(e, shape.channels - 1)} * shape.stride;
    JRX_UNROLL
    for (int i = 0; i < kCount; ++i) quads[i][e] = widened(channel[offsets[i]]);
  }
}

// A position in the padding reads the array's first instead, so that no load waits behind a branch.
// This then drops what it read.
template <class A, int kCount, int kChannels>
JRX_DEVICE void zero_absent(const bool (&present)[kCount], A (&values)[kCount][kChannels]) {
  JRX_UNROLL
  for (int i = 0; i < kCount; ++i) {
    JRX_UNROLL
    for (int e = 0; e < kChannels; ++e) values[i][e] = present[i] ? values[i][e] : A{0};
  }
}

template <class T, class A>
JRX_DEVICE void store_quad_as(T* first, QuadShape shape, const A* quad) {
  if (shape.vectorised) return write_vectorised(first, quad);
  JRX_UNROLL
  for (int e = 0; e < kQuad; ++e) {
    if (e < shape.channels) first[int64_t{e} * shape.stride] = rounded<T>(quad[e]);
  }
}

// The buffer holds T or A.
template <class T, class A>
JRX_LONG_DEVICE void store_quad(Buffer buffer, int64_t offset, QuadShape shape, const A* quad) {
  if (std::is_same_v<T, A> || buffer.dtype == Dtype::kF32) {
    store_quad_as(static_cast<A*>(buffer.data) + offset, shape, quad);
  } else {
    store_quad_as(static_cast<T*>(buffer.data) + offset, shape, quad);
  }
}

// One element of any type, for code whose time goes elsewhere.
JRX_LONG_DEVICE double load_any(Buffer buffer, int64_t index) {
  if (buffer.dtype == Dtype::kF64) return static_cast<const double*>(buffer.data)[index];
  if (buffer.dtype == Dtype::kF32) return static_cast<const float*>(buffer.data)[index];
  const uint16_t bits = static_cast<const uint16_t*>(buffer.data)[index];
  return buffer.dtype == Dtype::kF16 ? widened(Half{bits}) : widened(Bfloat{bits});
}

JRX_LONG_DEVICE void store_any(Buffer buffer, int64_t index, double value) {
  const float single = static_cast<float>(value);
  if (buffer.dtype == Dtype::kF64) {
    static_cast<double*>(buffer.data)[index] = value;
  } else if (buffer.dtype == Dtype::kF32) {
    static_cast<float*>(buffer.data)[index] = single;
  } else if (buffer.dtype == Dtype::kF16) {
    static_cast<Half*>(buffer.data)[index] = rounded<Half>(single);
  } else {
    static_cast<Bfloat*>(buffer.data)[index] = rounded<Bfloat>(single);
  }
}

// Registers cannot be indexed. A loop that is not unrolled takes the first row and then calls this,
// which keeps the code for stores short.
template <class A, int kRows, int kColumns>
JRX_DEVICE void shift_down(A (&sums)[kRows][kColumns]) {
  JRX_UNROLL
  for (int i = 1; i < kRows; ++i) {
    JRX_UNROLL
    for (int e = 0; e < kColumns; ++e) sums[i - 1][e] = sums[i][e];
  }
}

// sums[e] += factor * quad[e]
template <class A>
JRX_DEVICE void add_scaled(A* sums, A factor, const A* quad) {
  JRX_UNROLL
  for (int e = 0; e < kQuad; ++e) sums[e] = multiply_add(factor, quad[e], sums[e]);
}

// sums[e] += a[e] * b[e]
template <class A>
JRX_DEVICE void add_products(A* sums, const A* a, const A* b) {
  JRX_UNROLL
  for (int e = 0; e < kQuad; ++e) sums[e] = multiply_add(a[e], b[e], sums[e]);
}

}  // namespace jrx::gpu::conv
