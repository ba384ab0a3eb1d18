#pragma once

#include <cstdint>

namespace jrx::gpu {

// What a launch may ask of a device. Launchers take these as data, so a test can shrink them.
struct Limits {
  int64_t max_blocks = 0;  // in a grid
  int lds_bytes = 0;       // for a block
  int compute_units = 0;
  int64_t max_index = INT32_MAX;  // that a kernel may hold in 32 bits and divide by multiplication
  int max_chain = 4096;           // the terms of a weight gradient that one float32 may add in turn
};

// A device's limits before it is asked for its own. Only a test changes them.
inline Limits initial_limits;

}  // namespace jrx::gpu
