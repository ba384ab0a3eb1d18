// Connects the module to a HIP runtime after the import.
#pragma once

#include <string>

namespace jrx::gpu {

// Sends all later calls to the libamdhip64 at `path`, which must be loaded already. Returns what
// went wrong, or nothing. A process binds to one runtime for good.
std::string bind_hip_runtime(const std::string& path);

}  // namespace jrx::gpu
