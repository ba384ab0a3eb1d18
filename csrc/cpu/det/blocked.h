// Larger matrices, and batches too short to fill the lanes: one matrix at a time. Threads take
// whole matrices, or share each one when there are too few.
#pragma once

#include "cpu/det/packed_balance.h"
#include "cpu/factor/batch.h"
#include "cpu/factor/block_elimination.h"
#include "cpu/factor/substitution.h"

namespace jrx::cpu::JRX_ISA {

template <class E>
class BlockedKernel {
  using T = ScalarOf<E>;
  using V = RealOf<E>;
  using Elimination = BlockElimination<E, Determinant<E>>;

 public:
  static void run(const DetProblem& problem, const Pool& pool) {
    const int n = problem.n;
    const int64_t cycles = cycles_per_matrix<E>(problem);
    const int apart = workers_for(cycles * problem.batch, problem.batch, pool);
    // Sharing a matrix wakes the threads at every panel, and leaves the panel itself to one.
    const int64_t panels = divide_up(n, Elimination::depth_for(n));
    const int together = workers_for(cycles / panels, pool.threads, pool);
    const bool share = together >= 2 * apart;

    const int workers = share ? 1 : apart;
    const Workspace scratch(workers, sizeof(E) * scratch_lines(n) * PackedMatrix<E>::pitch_for(n));
    const Workspace strips(share ? together : apart, problem.inverse ? sizeof(E) * n * kStrip : 0);
    for_ranges(pool, workers, problem.batch, [&](int worker, int64_t begin, int64_t end) {
      const BlockedKernel kernel(problem, scratch.of(worker), strips, worker);
      for (; begin < end; ++begin) kernel.solve(begin, pool, share ? together : 1);
    });
  }

 private:
  struct Factors {
    PackedMatrix<E> a;

    JRX_INLINE E operator()(int i, int k) const { return a.broadcast(a.entry(i, k)); }
    JRX_INLINE E reciprocal(int k) const { return (*this)(k, k); }
  };

  static constexpr int kStrip = Substitution<E, Factors>::kStrip;

  // The matrix, the panel, and a line each for the two scales, the weights, and the rows' sources
  // and origins.
  static int64_t scratch_lines(int n) {
    return PackedMatrix<E>::lines_for(n) + Elimination::depth_for(n) + 5;
  }

  BlockedKernel(const DetProblem& problem, void* scratch, const Workspace& strips, int worker)
      : problem_(problem),
        n_(problem.n),
        a_{static_cast<E*>(scratch), PackedMatrix<E>::pitch_for(n_)},
        panel_{a_.line(PackedMatrix<E>::lines_for(n_)), a_.pitch},
        row_scales_(reinterpret_cast<V*>(a_.line(scratch_lines(n_) - 5))),
        column_scales_(reinterpret_cast<V*>(a_.line(scratch_lines(n_) - 4))),
        weights_(reinterpret_cast<V*>(a_.line(scratch_lines(n_) - 3))),
        sources_(reinterpret_cast<int*>(a_.line(scratch_lines(n_) - 2))),
        origins_(reinterpret_cast<int*>(a_.line(scratch_lines(n_) - 1))),
        strips_(strips),
        worker_(worker) {}

  void solve(int64_t index, const Pool& pool, int workers) const {
    const int64_t offset = index * n_ * n_ * kParts<E>;
    const bool balanced =
        load_rows(static_cast<const T*>(problem_.matrices) + offset, n_, a_, column_scales_);
    PackedBalance<E> balance{n_, row_scales_, column_scales_};
    if (balanced) with_underflow(Underflow::kGradual, [&] { balance.apply(a_, weights_); });

    Elimination elimination(n_, problem_.inverse != nullptr, a_, panel_,
                            balanced ? reinterpret_cast<T*>(weights_) : nullptr);
    Determinant<E> det = elimination.run(sources_, origins_, pool, workers);
    const bool defined = any(det.restore(balance.total, V(balance.finite) > V(0)));
    store_results(det, problem_, index, 1);

    if (!problem_.inverse) return;
    T* const inverse = static_cast<T*>(problem_.inverse) + offset;
    invert(inverse, pool, workers);
    if (balanced) {
      with_underflow(Underflow::kGradual,
                     [&] { balance.restore_inverse(inverse, defined, problem_.transposed); });
    }
  }

  void invert(T* inverse, const Pool& pool, int workers) const {
    const int width = divide_up(n_, kLanes<E>);
    if (problem_.transposed) transpose(a_, width);
    const auto solve_strips = [&](int worker, int64_t begin, int64_t end) {
      const PackedMatrix<E> strip{static_cast<E*>(strips_.of(worker_ + worker)), kStrip};
      for (; begin < end; ++begin) solve_strip(begin * kStrip * kLanes<E>, strip, inverse);
    };
    const int64_t strips = divide_up(width, kStrip);
    workers == 1 ? solve_strips(0, 0, strips) : for_ranges(pool, workers, strips, solve_strips);
  }

  // The columns of the factors' inverse from `first` on.
  void solve_strip(int first, PackedMatrix<E> strip, T* inverse) const {
    const int n = n_, count = smaller(n - first, kStrip * kLanes<E>);
    for (int at = 0; at < n * kStrip; ++at) strip.packs[at] = E(0);
    for (int j = 0; j < count; ++j) *strip.entry(first + j, j) = 1;
    using Solver = Substitution<E, Factors>;
    const int width = strip.width_for(count);
    Solver({a_}, n, !problem_.transposed).forward(strip.packs, kStrip, width, first);
    Solver({a_}, n, problem_.transposed).backward(strip.packs, kStrip, width);

    // Swapping rows of the matrix swapped columns of its inverse, which are its transpose's rows.
    for (int i = 0; i < n; ++i) {
      if (problem_.transposed) {
        T* const row = inverse + (int64_t{origins_[i]} * n + first) * kParts<E>;
        for (int j = 0; j < count; j += kLanes<E>) {
          store_pack(strip.line(i)[j / kLanes<E>], row + j * kParts<E>, count - j);
        }
      } else {
        for (int j = 0; j < count; ++j) {
          T* const target = inverse + (int64_t{i} * n + origins_[first + j]) * kParts<E>;
          for (int part = 0; part < kParts<E>; ++part)
            target[part] = strip.entry(i, j)[part * kLanes<E>];
        }
      }
    }
  }

  const DetProblem& problem_;
  const int n_;
  const PackedMatrix<E> a_;
  const PackedMatrix<E> panel_;
  V* const row_scales_;
  V* const column_scales_;
  V* const weights_;
  int* const sources_;
  int* const origins_;
  const Workspace& strips_;  // one for each thread
  const int worker_;
};

}  // namespace jrx::cpu::JRX_ISA
