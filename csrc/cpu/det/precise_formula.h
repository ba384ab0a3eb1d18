#pragma once

#include "plan/dtype.h"

namespace jrx::cpu {

// The determinant of one matrix of order 2 or 3, by Leibniz's formula in a type in which no term
// leaves the range. It is stored unless the terms cancel, or give NaN. Elimination may lose every
// digit of a sparse matrix whose entries have unrelated scales, and this does not.
void try_precise_formula(Dtype dtype, int n, const void* matrix, void* det);

}  // namespace jrx::cpu
