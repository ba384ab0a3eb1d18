// What the devices of this process allow.
#pragma once

#include "gpu/runtime/limits.h"
#include "plan/status.h"

namespace jrx::gpu {

// The limits of this thread's device. XLA selects a call's device before it runs the handler.
Status current_limits(Limits& limits);

}  // namespace jrx::gpu
