// The LDS that a GPU's block needs for one matrix, and so the largest order that has a kernel. Any
// module can tell, which lets a machine without a GPU's module explain that GPU's routes.
#pragma once

namespace jrx {

// A row a lane, in the narrowest wave. Up to this order a matrix needs no block of its own.
constexpr int kMaxRowsOrder = 32;

// Where a block's arrays start in LDS, in bytes.
struct LdsPlan {
  static constexpr int kMaxThreads = 256;
  static constexpr int kGroup = 32;  // lanes that reduce without LDS

  // The steps of elimination in one pass.
  static constexpr int depth_for(int element_bytes) { return element_bytes == 16 ? 4 : 8; }

  int pitch;  // of a row, in elements: an odd number of vectors, to spread a column over the banks
  int pivot_rows, multipliers, column, partials, integers, bytes;

  constexpr LdsPlan(int n, int element_bytes)
      : pitch(((n * element_bytes + 15) / 16 | 1) * 16 / element_bytes),
        pivot_rows(n * pitch * element_bytes),
        multipliers(pivot_rows + depth_for(element_bytes) * pitch * element_bytes),
        column(multipliers + n * depth_for(element_bytes) * element_bytes),
        partials(column + pitch * element_bytes),
        integers(partials + kMaxThreads / kGroup * 8),
        bytes(integers + 4 * n * 4) {}
};

constexpr int max_det_order(int element_bytes, int lds_bytes) {
  int n = LdsPlan::kMaxThreads;
  while (n > kMaxRowsOrder && LdsPlan(n, element_bytes).bytes > lds_bytes) --n;
  return n;
}

}  // namespace jrx
