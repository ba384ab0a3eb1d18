#pragma once

#include <string_view>

#include "ffi/buffer_decode.h"
#include "plan/det.h"

namespace jrx {

inline constexpr char kDetTarget[] = "jax_rocm_ext_det_v1";
inline constexpr char kInterleavedDetTarget[] = "jax_rocm_ext_interleaved_det_v1";

// Checks a call's buffers against each other and describes it in `problem`. `outputs` names the
// results in order, separated by commas: sign, logabsdet, det, and one of inverse, inverse_t and
// cofactors.
Status decode_det(DetProblem& problem, ffi::AnyBuffer matrices, ffi::RemainingRets results,
                  std::string_view outputs);

// The same for `det` at n = 2 or 3 of an operand [groups, n, n, width], which gives [groups,
// width].
Status decode_interleaved_det(DetProblem& problem, ffi::AnyBuffer matrices,
                              ffi::Result<ffi::AnyBuffer> det);

}  // namespace jrx
