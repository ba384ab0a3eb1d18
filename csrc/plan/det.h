// One call of the determinant family, as every back end receives it.
#pragma once

#include <cstdint>

#include "plan/census.h"
#include "plan/dtype.h"

namespace jrx {

enum class DetKernel { kFormula, kRegisters, kLanes, kBlocked, kComplete, kRows, kLds, kCount };

inline constexpr KernelEntry kDetKernels[] = {
    {"det_formula", kCpu},          // `det` alone at orders 2 and 3
    {"det_registers", kCpuAndGpu},  // a matrix a SIMD lane or GPU thread, held in registers
    {"det_lanes", kCpu},            // a matrix a SIMD lane, held in cache
    {"det_blocked", kCpu},          // vectors run along the rows of one matrix
    {"det_complete", kCpu},         // complete pivoting, for the cofactors of a singular matrix
    {"det_rows", kGpu},             // a row a lane
    {"det_lds", kGpu},              // a block a matrix
};

// Keeps every offset within one matrix, padding included, below 2^31 elements.
constexpr int kMaxOrder = 1 << 15;

// Buffers are dense, row-major and aligned to their element. A null result is not wanted.
struct DetProblem {
  Dtype dtype = Dtype::kF32;
  int64_t batch = 0;
  int n = 0;  // 1 to kMaxOrder
  const void* matrices = nullptr;
  void* sign = nullptr;
  void* logabsdet = nullptr;  // real, also for complex matrices
  void* det = nullptr;
  void* inverse = nullptr;
  bool transposed = false;  // store each inverse transposed, as gradients need it
  bool cofactors = false;   // on a CPU, store those in place of the transposed inverse
  // On a CPU, for `det` alone at n = 2 or 3: the operand is [groups, n, n, interleaved].
  int64_t interleaved = 1;
};

}  // namespace jrx
