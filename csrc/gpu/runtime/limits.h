#pragma once

#include <cstdint>

namespace jrx::gpu {

// What every GPU gives a block. For more, CUDA would want an opt-in.
constexpr int kMaxBlockLdsBytes = 48 * 1024;

// What a launch may ask of a device. Launchers take these as data, so a test can shrink them.
struct Limits {
  int64_t max_blocks = 0;  // in a grid
  int compute_units = 0;
  int64_t max_index = INT32_MAX;  // that a kernel may hold in 32 bits and divide by multiplication
  int max_chain = 4096;           // the terms of a weight gradient that one float32 may add in turn
  int blocked_rows = 0;  // if not zero, any matrix is blocked, in panels with room for so many rows
};

// A device's limits before it is asked for its own. Only a test changes them.
inline Limits initial_limits;

}  // namespace jrx::gpu
