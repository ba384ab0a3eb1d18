// What the devices of this process allow.
#pragma once

#include "gpu/runtime/limits.h"
#include "plan/status.h"

namespace jrx::gpu {

// The limits of this thread's device. XLA selects a call's device before it runs the handler.
Status current_limits(Limits& limits);

// The LDS that a block may use on every visible device. Creates no context. Without a runtime or a
// device it is 64 KiB, which every supported GPU has.
int least_lds_bytes();

}  // namespace jrx::gpu
