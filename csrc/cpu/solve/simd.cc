// Picks the kernel for a factorisation or a solve.
#include "cpu/solve/blocked.h"
#include "cpu/solve/lanes.h"
#include "cpu/solve/registers.h"

namespace jrx::cpu::JRX_ISA {
namespace {

// Straight-line code takes long to compile. It gains less for complex numbers, and the baseline is
// rare.
template <class E>
constexpr int kMaxRegisterOrder = kIsComplex<E> || !kHasFma ? 3 : 8;

// Beyond this a tile outgrows the second-level cache.
template <class E>
constexpr int kMaxTileOrder = kIsComplex<E> ? 32 : 48;

// More right-hand sides fill the lanes themselves, and need no transposition.
constexpr int kMaxTileCount = 32;

// A tile costs the same however few of its lanes are in use. It breaks even with the blocked kernel
// when a share of n / kFullTileOrder of them is.
constexpr int kFullTileOrder = 64;

// A substitution is so little work that it takes this many tiles to repay planning their layout.
constexpr int kLeastSubstitutionTiles = 2;

template <class E>
bool lanes_win(const SolveProblem& problem) {
  const int64_t least = problem.task == SolveTask::kSubstitute
                            ? kLeastSubstitutionTiles * kLanes<E>
                            : divide_up(problem.n * kLanes<E>, kFullTileOrder);
  return problem.batch > 1 && problem.batch >= least && problem.n <= kMaxTileOrder<E> &&
         problem.count <= kMaxTileCount;
}

template <class E, int N = 1>
void run_in_registers(const SolveProblem& problem, const Pool& pool) {
  if constexpr (N < kMaxRegisterOrder<E>) {
    if (problem.n > N) return run_in_registers<E, N + 1>(problem, pool);
  }
  (problem.sides ? solve_in_registers<E, N> : cholesky_in_registers<E, N>)(problem, pool);
}

template <class E>
void run_type(const SolveProblem& problem, const Pool& pool) {
  const SolveTask task = problem.task;
  if (problem.n <= kMaxRegisterOrder<E> &&
      (task == SolveTask::kCholesky || (task == SolveTask::kSolve && problem.count == 1))) {
    count_call(SolveKernel::kRegisters);
    return run_in_registers<E>(problem, pool);
  }
  using Lanes = LaneSolves<E>;
  using Blocked = BlockedSolves<E>;
  const bool lanes = lanes_win<E>(problem);
  count_call(lanes ? SolveKernel::kLanes : SolveKernel::kBlocked);
  switch (task) {
    case SolveTask::kLu:
      return (lanes ? Lanes::lu : Blocked::eliminate)(problem, pool);
    case SolveTask::kCholesky:
      return (lanes ? Lanes::cholesky : Blocked::cholesky)(problem, pool);
    case SolveTask::kSolve:
      return (lanes ? Lanes::solve : Blocked::eliminate)(problem, pool);
    case SolveTask::kSubstitute:
      return (lanes ? Lanes::substitute : Blocked::substitute)(problem, pool);
  }
}

}  // namespace

void run(const SolveProblem& problem, const Pool& pool) {
  if (problem.batch == 0) return;
  visit_matrix_type(problem.dtype, [&](auto tag) {
    run_type<PackOf<typename decltype(tag)::Type>>(problem, pool);
  });
}

}  // namespace jrx::cpu::JRX_ISA
