// Runs a grid, one thread at a time.
//
// Blocks run one after another. Within a block, each wave runs all the way to the next barrier
// before another starts, and within a wave each lane runs to its next exchange with other lanes.
// All three orders are random, and those of waves and lanes change at every barrier. A group of up
// to 16 lanes goes on from a shuffle as soon as it is complete, wherever the rest of its wave is.
#pragma once

#include <span>
#include <string>

#include "runtime/kernel.h"

namespace executor {

// Throws a Fault at the first mistake.
void run_grid(const Kernel& kernel, unsigned blocks, int threads, int lds_bytes);

// Whether the calling host thread is executing a kernel.
inline thread_local bool in_kernel __attribute__((tls_model("initial-exec"))) = false;

// Stops the launch from within a kernel. `site` is a return address in that kernel.
[[noreturn]] void stop_launch(std::string what, const void* site);

// From within a kernel, waits for so many aligned lanes. Then `product` runs once, on the operands
// that each of them gave.
using Product = void(std::span<void* const> operands);
void join_product(unsigned lanes, void* operands, Product* product, const void* site);

}  // namespace executor
