#pragma once

namespace jrx::gpu {

// GPUs whose matrix instructions spread a matrix over the lanes in the same way.
enum class CoreFamily { kPlain, kCdna, kRdna3, kRdna4, kNvidia };

}  // namespace jrx::gpu
