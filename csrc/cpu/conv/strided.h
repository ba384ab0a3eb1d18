// Addresses of elements whose type is known only by its size.
#pragma once

#include <array>

#include "cpu/conv/microkernels.h"

namespace jrx::cpu::conv {

inline const void* advanced(const void* base, int64_t elements, int bytes) {
  return static_cast<const char*>(base) + elements * bytes;
}

inline void* advanced(void* base, int64_t elements, int bytes) {
  return static_cast<char*>(base) + elements * bytes;
}

// A size or a stride for each of four axes.
using Strided = std::array<int64_t, 4>;

inline int64_t offset_of(const Strided& index, const Strided& strides) {
  return index[0] * strides[0] + index[1] * strides[1] + index[2] * strides[2] +
         index[3] * strides[3];
}

// Copies an array between any two layouts, along whichever axes are contiguous in them.
void copy_strided(const Copier& copier, Strided sizes, const void* from, Strided from_strides,
                  void* to, Strided to_strides);

}  // namespace jrx::cpu::conv
