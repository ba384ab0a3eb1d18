// The GPU back end, as the host sees it. The `launch` source of each operation defines both.
#pragma once

#include "gpu/runtime/limits.h"
#include "plan/operations.h"
#include "plan/status.h"

namespace jrx::gpu {

// `enqueue` puts the kernels of one call on `stream`. It never allocates or waits.
// `workspace_bytes` is the size that serves the call best, and reads no data. Only a factorisation
// cannot do with less.
#define JRX_DECLARE_LAUNCH(Name)                                                    \
  Status enqueue(const Name##Problem& problem, const Limits& limits, void* stream); \
  int64_t workspace_bytes(const Name##Problem& problem);
JRX_FOR_EACH_OPERATION(JRX_DECLARE_LAUNCH)

}  // namespace jrx::gpu
