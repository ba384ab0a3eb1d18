#pragma once

#include "cpu/conv/microkernels.h"
#include "cpu/parallel.h"
#include "plan/conv.h"

namespace jrx::cpu::conv {

// Computes any of the three arrays. Throws std::bad_alloc.
void run_with(const Microkernels& microkernels, const ConvProblem& problem, const Pool& pool);

}  // namespace jrx::cpu::conv
