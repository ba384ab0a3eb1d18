// The simulated device: what Python may set, and what it may read back.
#pragma once

#include <hip/hip_runtime.h>

#include <cstdint>
#include <mutex>
#include <optional>

#include "gpu/wave/matrix_family.h"

namespace executor {

inline constexpr int kMaxThreads = 1024;
inline constexpr int kMaxLdsBytes = 64 << 10;
inline constexpr int kLineBytes = 128;

// Every byte of fresh memory. It reads as NaN in a float and as -1 in an integer.
inline constexpr unsigned char kPoison = 0xff;

struct Settings {
  int wave = 64;
  int max_blocks = INT32_MAX;
  int lds_bytes = kMaxLdsBytes;
  int misalignment = 0;  // bytes from the start of a memory line to the start of each buffer
  unsigned seed = 0;     // of the order in which blocks, waves and lanes run
  bool detect_races = true;
  unsigned sampled_blocks = 0;                // if not zero, only so many run at each end of a grid
  std::optional<jrx::gpu::CoreFamily> cores;  // by default CDNA for waves of 64, else NVIDIA
};

// Totals since the process began. A line counts once for each block that touches it.
struct Counters {
  int64_t launches = 0;
  int64_t blocks = 0;
  int64_t bytes_read = 0;
  int64_t bytes_written = 0;
};

// XLA calls handlers from many threads. Whoever uses the device holds this for the whole call.
inline std::mutex device_mutex;

inline Settings settings;
inline Counters counters;

// The package reads a device's limits once, so each change of settings makes a new device.
inline int device_number = 0;

// The only stream that takes launches.
inline hipStream_t xla_stream() { return reinterpret_cast<hipStream_t>(&settings); }

}  // namespace executor
