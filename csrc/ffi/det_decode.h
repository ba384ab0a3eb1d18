#pragma once

#include <string_view>

#include "ffi/buffer_decode.h"
#include "plan/det.h"

namespace jrx {

inline constexpr char kDetTarget[] = "jax_rocm_ext_det_v1";

// Checks a call's buffers against each other and describes it in `problem`. `outputs` names the
// results in order, separated by commas: sign, logabsdet, det, and one of inverse, inverse_t and
// cofactors.
Status decode_det(DetProblem& problem, ffi::AnyBuffer matrices, ffi::RemainingRets results,
                  std::string_view outputs);

}  // namespace jrx
