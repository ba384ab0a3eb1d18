// One call of the Pfaffian family, as every back end receives it.
#pragma once

#include "plan/det.h"

namespace jrx {

enum class PfaffianKernel { kRegisters, kLanes, kBlocked, kTiles, kCount };

inline constexpr KernelEntry kPfaffianKernels[] = {
    {"pf_registers", kCpuAndGpu},  // a matrix a SIMD lane or GPU thread, held in registers
    {"pf_lanes", kCpu},            // a matrix a SIMD lane, held in cache
    {"pf_blocked", kCpu},          // a matrix in memory, most of whose work is matrix products
    {"pf_tiles", kGpu},            // a matrix in the registers of a team of threads
};

// On a GPU, the matrix must fit the registers of a team.
constexpr int kMaxGpuPfaffianOrder = 64;

// A Pfaffian is a root of the determinant, and has the same results in the same places. With
// `transposed`, the matrix result is the gradient of the logarithm, which is half of the transposed
// inverse. With `cofactors` too, it is the gradient of the value. The order is even.
struct PfaffianProblem : DetProblem {
  bool skew_symmetrize = true;  // read (a - a^T) / 2, and not the upper triangle alone
};

}  // namespace jrx
