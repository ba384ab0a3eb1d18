// The operand and the named results that determinants and Pfaffians have alike.
#pragma once

#include <string_view>

#include "ffi/buffers.h"
#include "plan/det.h"

namespace jrx {

// Those that differ between the two. The others are sign, inverse, cofactors and workspace.
struct OutputNames {
  std::string_view logarithm, value, log_gradient;
};

// `outputs` names the results in order, separated by commas.
Status decode_outputs(const OutputNames& names, DetProblem& problem, ffi::AnyBuffer matrices,
                      ffi::RemainingRets results, std::string_view outputs);

}  // namespace jrx
