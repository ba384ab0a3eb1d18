// The GPU's convolutions, as the host sees them.
#pragma once

#include "gpu/limits.h"
#include "plan/conv.h"
#include "plan/status.h"

namespace jrx::gpu {

// Enqueues the kernels of one call on `stream`. Never allocates or waits.
//
// The workspace may have any size. A weight gradient keeps its parts there, and one of more than
// Limits::max_chain terms may be slow with less than 12 bytes a weight. The other two copy their
// weights there if they cannot read them with wide loads where they are.
Status launch_conv(const ConvProblem& problem, const Limits& limits, void* stream);

}  // namespace jrx::gpu
