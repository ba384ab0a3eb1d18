// Larger matrices, short batches and many right-hand sides: one matrix at a time. Threads take
// whole matrices, or share the work on each when there are too few.
#pragma once

#include "cpu/factor/block_elimination.h"
#include "cpu/solve/batch.h"
#include "cpu/solve/block_cholesky.h"
#include "cpu/solve/strips.h"

namespace jrx::cpu::JRX_ISA {

template <class E>
class BlockedSolves {
  using T = ScalarOf<E>;
  using Elimination = BlockElimination<E, LapackPivots<E>>;

 public:
  static void cholesky(const SolveProblem& problem, const Pool& pool) {
    const int workers =
        workers_for(problem.batch * factoring_cycles<E>(problem), problem.batch, pool);
    const Workspace scratch(workers, BlockCholesky<E>::scratch_bytes(problem.n));
    for_ranges(pool, workers, problem.batch, [&](int worker, int64_t begin, int64_t end) {
      const BlockCholesky<E> kernel(problem, scratch.of(worker));
      for (; begin < end; ++begin) {
        const Buffers<E> own(problem, begin);
        kernel.run(own.matrices, own.results);
      }
    });
  }

  static void substitute(const SolveProblem& problem, const Pool& pool) {
    const StripSolver<E> solver(problem);
    const int64_t strips = solver.strips(problem), units = problem.batch * strips;
    const int64_t cycles = factoring_cycles<E>(problem) + solving_cycles<E>(problem);
    const int workers = workers_for(problem.batch * cycles, units, pool);
    const Workspace scratch(workers, solver.scratch_bytes(problem.n));
    for_ranges(pool, workers, units, [&](int worker, int64_t begin, int64_t end) {
      for (int64_t index = begin / strips; index * strips < end; ++index) {
        const Buffers<E> own(problem, index);
        solver.solve(own.matrices, problem.n,
                     problem.exchanges ? problem.exchanges + own.first_row : nullptr, own.sides,
                     own.results, larger(begin - index * strips, int64_t{0}),
                     smaller(end - index * strips, strips), scratch.of(worker));
      }
    });
  }

  // Writes the LU factors, or solves with them.
  static void eliminate(const SolveProblem& given, const Pool& pool) {
    SolveProblem problem = given;
    problem.triangles[0] = kUnitLower;
    problem.triangles[1] = kUpper;
    problem.triangle_count = 2;
    const StripSolver<E> solver(problem);

    const int n = problem.n;
    const int64_t strips = solver.strips(problem), panels = divide_up(n, Elimination::depth_for(n));
    const int64_t factoring = factoring_cycles<E>(problem), solving = solving_cycles<E>(problem);
    const int apart = workers_for(problem.batch * (factoring + solving), problem.batch, pool);
    // Sharing a matrix wakes the threads at every panel, and leaves the panel itself to one.
    const int on_panels = workers_for(factoring / panels, pool.threads, pool);
    const int on_strips = workers_for(solving, strips, pool);
    const bool share = larger(on_panels, on_strips) >= 2 * apart;

    // The matrix, the panel, and a line each for the rows' sources and origins.
    const int64_t lines = PackedMatrix<E>::lines_for(n), pitch = PackedMatrix<E>::pitch_for(n);
    const int64_t before_sources = lines + smaller(int64_t{Elimination::depth_for(n)}, lines);
    const int workers = share ? 1 : apart;
    const Workspace scratch(workers, sizeof(E) * (before_sources + 2) * pitch);
    const Workspace of_strips(share ? on_strips : apart, strips ? solver.scratch_bytes(n) : 0);

    for_ranges(pool, workers, problem.batch, [&](int worker, int64_t begin, int64_t end) {
      const PackedMatrix<E> a{static_cast<E*>(scratch.of(worker)), pitch};
      for (; begin < end; ++begin) {
        const Buffers<E> own(problem, begin);
        const auto indices = [&](int32_t* wanted, int line) {
          return wanted ? wanted + own.first_row
                        : reinterpret_cast<int*>(a.line(before_sources + line));
        };
        int* const sources = indices(problem.pivots, 0);
        for (int i = 0; i < n; ++i)
          load_row(own.matrices, n, i, 0, a.width_for(n), a, [](int, E) {});
        clear_padding_rows(n, a);
        Elimination(n, true, a, {a.line(lines), pitch}, nullptr)
            .run(sources, indices(problem.permutation, 1), pool, share ? on_panels : 1);

        if (!own.sides) {
          store_rows<E>(own.results, n,
                        [a](int i, int pack) JRX_LAMBDA { return a.line(i)[pack]; });
          continue;
        }
        const T* const factors = interleaved(a, n);
        const auto solve = [&](int helper, int64_t first, int64_t last) {
          solver.solve(factors, pitch * kLanes<E>, sources, own.sides, own.results, first, last,
                       of_strips.of(worker + helper));
        };
        share ? for_ranges(pool, on_strips, strips, solve) : solve(0, 0, strips);
      }
    });
  }

 private:
  // Puts the parts of each complex entry side by side.
  JRX_INLINE static const T* interleaved(PackedMatrix<E> a, int n) {
    for (int i = 0; i < n && kIsComplex<E>; ++i) {
      for (int j = 0; j < a.width_for(n); ++j) store_pack(a.line(i)[j], a.entry(i, j * kLanes<E>));
    }
    return a.entry(0, 0);
  }
};

}  // namespace jrx::cpu::JRX_ISA
