#pragma once

#include "cpu/parallel.h"
#include "plan/det.h"

namespace jrx::cpu {

// Serves a problem that wants `cofactors`. Throws std::bad_alloc.
void run_cofactors(const DetProblem& problem, const Pool& pool);

}  // namespace jrx::cpu
