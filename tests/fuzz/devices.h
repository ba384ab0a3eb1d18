// Stand-ins for the machines that a plan is made for.
#pragma once

#include <functional>

#include "cpu/parallel.h"
#include "gpu/runtime/limits.h"
#include "input.h"
#include "plan/status.h"

namespace fuzz {

// Has any number of threads, and runs each task at once.
jrx::cpu::Pool any_pool(Input& input);

// Calls `launch` for a GPU of any size, which checks each grid and runs nothing.
void launch_on_any_gpu(Input& input,
                       const std::function<jrx::Status(const jrx::gpu::Limits&)>& launch);

}  // namespace fuzz
