// What stands in for the matrix instructions of gpu/wave/matrix_instructions.h.
#pragma once

#include <type_traits>

#include "gpu/wave/matrix_family.h"
#include "plan/dtype.h"

namespace executor {

template <class T>
constexpr jrx::Dtype kDtypeOf = std::is_same_v<T, jrx::Half>     ? jrx::Dtype::kF16
                                : std::is_same_v<T, jrx::Bfloat> ? jrx::Dtype::kBF16
                                : std::is_same_v<T, float>       ? jrx::Dtype::kF32
                                                                 : jrx::Dtype::kF64;

// That of the simulated device.
jrx::gpu::CoreFamily core_family();

// The family's instruction for operands of this type, on the calling lane's registers.
// Lanes meet in it as in the calls of hip_runtime.h.
__attribute__((convergent, nomerge, not_tail_called)) void multiply_matrices(
    jrx::gpu::CoreFamily family, jrx::Dtype dtype, const void* a, const void* b, void* c);

}  // namespace executor
