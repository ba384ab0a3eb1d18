// Matrices in global memory. Calling one with i gives its row i. Offsets within a matrix have 32
// bits.
#pragma once

#include "gpu/vendor.h"

namespace jrx::gpu {

// Its rows stay where they are, and `order` says where row i is.
template <class E, class Index>
struct Permuted {
  E* entries;
  int pitch;
  const Index* order;

  JRX_DEVICE unsigned offset(int i) const { return order[i] * pitch; }
  JRX_DEVICE E* operator()(int i) const { return entries + offset(i); }
};

template <class E>
struct RowMajor {
  E* entries;
  int pitch;

  JRX_DEVICE E* operator()(int i) const { return entries + static_cast<unsigned>(i * pitch); }
};

}  // namespace jrx::gpu
