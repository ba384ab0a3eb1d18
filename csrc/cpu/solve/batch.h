// Spreads a batch of factorisations or solves over threads.
#pragma once

#include "cpu/factor/lane_layout.h"
#include "cpu/ranges.h"
#include "plan/solve.h"

namespace jrx::cpu::JRX_ISA {

// Rough cycles to factor one matrix, and to solve with it, in any of the kernels.
template <class E>
int64_t factoring_cycles(const SolveProblem& problem) {
  const int64_t n = problem.n;
  const int64_t products = problem.task == SolveTask::kSubstitute ? 0
                           : problem.task == SolveTask::kCholesky ? n * n * n / 6
                                                                  : n * n * n / 3;
  const int64_t moves = problem.task == SolveTask::kSubstitute ? 6 * n * n : 16 * n * n;
  return ((products * kParts<E> + moves) * kParts<E> + 32) / kLanes<E>;
}

template <class E>
int64_t solving_cycles(const SolveProblem& problem) {
  const int64_t n = problem.n;
  return (n * kParts<E> / 2 + 16) * n * kParts<E> * problem.count / kLanes<E>;
}

// The buffers of a problem, from one of its matrices on.
template <class E>
struct Buffers {
  using T = ScalarOf<E>;

  JRX_INLINE Buffers(const SolveProblem& problem, int64_t first)
      : matrices(static_cast<const T*>(problem.matrices) + first * matrix_reals(problem)),
        sides(static_cast<const T*>(problem.sides) + first * side_reals(problem)),
        results(static_cast<T*>(problem.results) + first * result_reals(problem)),
        first_row(first * problem.n) {}

  JRX_INLINE static int64_t matrix_reals(const SolveProblem& problem) {
    return int64_t{problem.n} * problem.n * kParts<E>;
  }
  JRX_INLINE static int64_t side_reals(const SolveProblem& problem) {
    return problem.n * problem.count * kParts<E>;
  }
  JRX_INLINE static int64_t result_reals(const SolveProblem& problem) {
    return problem.sides ? side_reals(problem) : matrix_reals(problem);
  }

  const T* matrices;
  const T* sides;
  T* results;
  int64_t first_row;  // of the pivots, the permutation and the exchanges
};

// Runs a kernel that takes a tile, one matrix a lane, as kernel(buffers, count, scratch). The
// matrices, sides and results fill all lanes, and the first `count` are the problem's own.
template <class E, class Kernel>
void for_tiles(const SolveProblem& problem, const Pool& pool, size_t scratch_bytes,
               const Kernel& kernel) {
  using T = ScalarOf<E>;
  const int64_t matrix_reals = Buffers<E>::matrix_reals(problem);
  const int64_t side_reals = Buffers<E>::side_reals(problem);
  const int64_t tiles = divide_up(problem.batch, kLanes<E>);
  const int64_t cycles = factoring_cycles<E>(problem) + solving_cycles<E>(problem);
  const int workers = workers_for(problem.batch * cycles, tiles, pool);
  const Workspace scratch(workers, scratch_bytes);
  const Workspace last_tile(
      1, problem.batch % kLanes<E> ? (matrix_reals + side_reals) * kVectorBytes : 0);

  for_ranges(pool, workers, tiles, [&](int worker, int64_t begin, int64_t end) {
    void* const memory = scratch.of(worker);
    const SolveProblem local = problem;  // which no store can change
    for (int64_t first = begin * kLanes<E>; first < end * kLanes<E>; first += kLanes<E>) {
      Buffers<E> tile(local, first);
      T* const results = tile.results;
      const int count = static_cast<int>(smaller(local.batch - first, int64_t{kLanes<E>}));
      const bool partial = __builtin_expect(count < kLanes<E>, false);
      if (partial) {
        tile.matrices = tile.results =
            filled_tile<E>(tile.matrices, count, matrix_reals, last_tile.of(0));
        if (tile.sides) {
          tile.sides = tile.results = filled_tile<E>(tile.sides, count, side_reals,
                                                     tile.results + matrix_reals * kLanes<E>);
        }
      }
      kernel(tile, count, memory);
      if (partial) {
        __builtin_memcpy(results, tile.results, count * tile.result_reals(local) * sizeof(T));
      }
    }
  });
}

}  // namespace jrx::cpu::JRX_ISA
