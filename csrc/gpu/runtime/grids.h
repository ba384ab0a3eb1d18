// The two ways in which a kernel gets through more work than one grid may hold.
#pragma once

#include <algorithm>

#include "gpu/runtime/api.h"
#include "gpu/runtime/limits.h"
#include "plan/rounding.h"

namespace jrx::gpu {

// For a kernel whose blocks stride over the work, so that any grid will do.
inline int64_t blocks_for(int64_t items, int items_per_block, const Limits& limits) {
  return std::min(divide_up(items, items_per_block), limits.max_blocks);
}

// For a kernel that adds `first_block` to its block's index: takes as many grids as it needs. A
// loop in such a kernel would keep its many arguments in scalar registers, and spill.
template <class Arguments>
Status launch_in_grids(void (*kernel)(Arguments), Grid whole, const Limits& limits, void* stream,
                       Arguments arguments) {
  for (int64_t first = 0; first < whole.blocks; first += limits.max_blocks) {
    arguments.first_block = static_cast<decltype(arguments.first_block)>(first);
    const Grid grid{blocks_for(whole.blocks - first, 1, limits), whole.threads, whole.lds_bytes};
    if (Status status = launch(kernel, grid, stream, arguments); !status.ok()) return status;
  }
  return {};
}

}  // namespace jrx::gpu
