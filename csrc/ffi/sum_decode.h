#pragma once

#include "ffi/buffer_decode.h"
#include "plan/sum.h"

namespace jrx {

inline constexpr char kSumTarget[] = "jax_rocm_ext_sum_v1";

// Checks a call's buffers against each other and describes it in `problem`. `axes` ascend. Once
// neighbours are merged, they may form two groups, and the second must come last. The workspace may
// have any size; a sum with few results is faster with more of it.
Status decode_sum(SumProblem& problem, ffi::AnyBuffer operand, ffi::Result<ffi::AnyBuffer> result,
                  ffi::Result<ffi::AnyBuffer> workspace, ffi::Span<const int64_t> axes);

}  // namespace jrx
