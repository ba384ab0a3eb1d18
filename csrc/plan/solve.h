// One call that factors matrices or solves with them, as every back end receives it.
//
// The results are those of LAPACK's algorithms: the first of the largest entries is the pivot,
// nothing is scaled, and a quotient is a product with a reciprocal.
#pragma once

#include <cstdint>

#include "plan/census.h"
#include "plan/det.h"
#include "plan/dtype.h"

namespace jrx {

enum class SolveKernel { kRegisters, kLanes, kTiles, kBlocked, kCount };

inline constexpr KernelEntry kSolveKernels[] = {
    {"solve_registers", kCpuAndGpu},  // a matrix a SIMD lane or GPU thread, held in registers
    {"solve_lanes", kCpu},            // a matrix a SIMD lane, held in cache
    {"solve_tiles", kGpu},            // a matrix in the registers of a team of threads
    {"solve_blocked", kCpu},          // one matrix at a time, with vectors along its rows
};

constexpr int kMaxGpuSolveOrder = 64;

enum class SolveTask {
  kLu,          // getrf. A zero pivot leaves its column as it is, and the elimination goes on.
  kCholesky,    // potrf. A pivot that is not positive makes the whole triangle NaN.
  kSolve,       // gesv, without writing the factors
  kSubstitute,  // trsm, potrs or getrs
};

// What a Cholesky factorisation takes for the matrix. It ignores the diagonal's imaginary parts.
enum class Hermitian { kFromLower, kFromUpper, kMean };

// A triangular matrix T within a stored one, A. Nothing else of A affects the result.
struct Triangle {
  bool lower = false;       // of T, and so after any transposition
  bool transposed = false;  // T(i, k) is A(k, i)
  bool conjugated = false;
  bool unit = false;  // its diagonal is taken for ones
};

// Buffers are dense, row-major and aligned to their element's real part.
struct SolveProblem {
  SolveTask task = SolveTask::kLu;
  Dtype dtype = Dtype::kF32;
  int64_t batch = 0;  // 0 if any buffer is empty
  int n = 0;          // 1 to kMaxOrder
  const void* matrices = nullptr;
  void* results = nullptr;  // the factors or the solutions

  // kLu. Row i changed places with row pivots[i], and is now what row permutation[i] was.
  int32_t* pivots = nullptr;
  int32_t* permutation = nullptr;

  // kCholesky. The result is L, or its adjoint if `upper`, with zeros in the other triangle.
  Hermitian hermitian = Hermitian::kFromLower;
  bool upper = false;

  // kSolve and kSubstitute. A matrix has `count` right-hand sides, as columns [n, count].
  const void* sides = nullptr;
  int64_t count = 0;

  // kSubstitute solves with each triangle in turn.
  Triangle triangles[2];
  int triangle_count = 0;
  bool by_rows = false;  // the sides and the solutions are rows, [count, n]
  // An LU's pivots, or null. Their exchanges come first, or if the triangles are transposed, last
  // and in reverse. They are the caller's: one outside [0, n) exchanges nothing.
  const int32_t* exchanges = nullptr;
};

}  // namespace jrx
