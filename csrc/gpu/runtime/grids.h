// How a kernel gets through more work than one grid may hold.
#pragma once

#include <algorithm>

#include "gpu/runtime/api.h"
#include "gpu/runtime/limits.h"
#include "plan/rounding.h"

namespace jrx::gpu {

// For a kernel that adds `first_block` to its block's index: takes as many grids as it needs. A
// loop in such a kernel would keep its many arguments in scalar registers, and spill.
template <class Arguments>
Status launch_in_grids(void (*kernel)(Arguments), Grid whole, const Limits& limits, void* stream,
                       Arguments arguments) {
  for (int64_t first = 0; first < whole.blocks; first += limits.max_blocks) {
    arguments.first_block = static_cast<decltype(arguments.first_block)>(first);
    const Grid grid{std::min(whole.blocks - first, limits.max_blocks), whole.threads,
                    whole.lds_bytes};
    if (Status status = launch(kernel, grid, stream, arguments); !status.ok()) return status;
  }
  return {};
}

}  // namespace jrx::gpu
