// The list of operations. The handlers, the table of an instruction set, the GPU's entry points and
// the census follow from it.
//
// An operation `Name` has a `NameProblem`, which is one call as plain data, and an enum
// `NameKernel` with an entry of `kNameKernels` for each value.
#pragma once

#include "plan/conv.h"
#include "plan/det.h"
#include "plan/pfaffian.h"
#include "plan/solve.h"
#include "plan/sum.h"

#define JRX_FOR_EACH_OPERATION(X) X(Det) X(Pfaffian) X(Solve) X(Sum) X(Conv)
