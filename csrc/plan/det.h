// One call of the determinant family, as every back end receives it.
#pragma once

#include <cstdint>

#include "plan/census.h"
#include "plan/dtype.h"

namespace jrx {

enum class DetKernel { kFormula, kRegisters, kLanes, kTiles, kBlocked, kComplete, kCount };

inline constexpr KernelEntry kDetKernels[] = {
    {"det_formula", kCpu},          // `det` alone at orders 2 and 3
    {"det_registers", kCpuAndGpu},  // a matrix a SIMD lane or GPU thread, held in registers
    {"det_lanes", kCpu},            // a matrix a SIMD lane, held in cache
    {"det_tiles", kGpu},            // a matrix in the registers of 4 to 256 threads
    {"det_blocked", kCpuAndGpu},    // a matrix in memory, most of whose work is matrix products
    {"det_complete", kCpuAndGpu},   // complete pivoting, for the cofactors of a singular matrix
};

// Keeps every offset within one matrix, padding included, below 2^31 elements.
constexpr int kMaxOrder = 1 << 15;

// On a GPU, a panel of the matrix must fit the registers of one block.
constexpr int kMaxGpuOrder = 4096;

// Up to this order all of it does.
constexpr int max_tile_order(int element_bytes) { return element_bytes == 16 ? 96 : 128; }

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
  bool cofactors = false;   // store those in place of the transposed inverse
  // On a CPU, for `det` alone at n = 2 or 3: the operand is [groups, n, n, interleaved].
  int64_t interleaved = 1;
  void* workspace = nullptr;  // on a GPU, for cofactors and for matrices larger than a tile
  int64_t workspace_bytes = 0;
};

}  // namespace jrx
