// Solves with the factors of one matrix, with a right-hand side a lane.
#pragma once

#include "cpu/factor/lane_layout.h"
#include "cpu/factor/packed_matrix.h"
#include "cpu/solve/one_side.h"
#include "cpu/solve/triangle.h"

namespace jrx::cpu::JRX_ISA {

template <class E>
class StripSolver {
  using T = ScalarOf<E>;
  using Solver = TriangleSolver<E, T>;
  static constexpr int kStrip = Solver::kStrip, kSides = kStrip * kLanes<E>;

 public:
  // A strip, and the reciprocals of two triangles.
  static size_t scratch_bytes(int n) { return sizeof(E) * n * (kStrip + 2); }
  static int64_t strips(const SolveProblem& problem) { return divide_up(problem.count, kSides); }

  explicit StripSolver(const SolveProblem& problem)
      : problem_(problem),
        n_(problem.n),
        rows_(problem.by_rows && problem.count >= kLanes<E> ? n_ : 0, 1, kStrip, 0) {}

  // Solves strips `begin` to `end` of one matrix, whose factors have rows `pitch` elements apart.
  __attribute__((noinline)) void solve(const T* factors, int64_t pitch, const int32_t* exchanges,
                                       const T* sides, T* solutions, int64_t begin, int64_t end,
                                       void* scratch) const {
    if constexpr (!kIsComplex<E>) {
      if (problem_.count == 1) {
        return OneSideSolver<E>::solve(problem_, factors, pitch, exchanges, sides, solutions);
      }
    }
    const PackedMatrix<E> strip{static_cast<E*>(scratch), kStrip};
    Solver solvers[2];
    for (int i = 0; i < problem_.triangle_count; ++i) {
      solvers[i] =
          Solver::inverting(factors, n_, pitch, problem_.triangles[i], strip.line(n_) + i * n_);
    }
    const bool exchanges_last = problem_.triangles[0].transposed;
    for (int64_t first = begin * kSides; first < end * kSides; first += kSides) {
      const int count = static_cast<int>(smaller(problem_.count - first, int64_t{kSides}));
      const int width = strip.width_for(count);
      move<true>(sides, first, count, strip);
      const auto swap = [=](int i, int other) {
        for (int j = 0; j < width; ++j) exchange(strip.line(i)[j], strip.line(other)[j]);
      };
      if (!exchanges_last) for_exchanges(exchanges, n_, false, swap);
      for (int i = 0; i < problem_.triangle_count; ++i)
        solvers[i].solve(strip.packs, kStrip, width);
      if (exchanges_last) for_exchanges(exchanges, n_, true, swap);
      move<false>(solutions, first, count, strip);
    }
  }

 private:
  // Between the strip and `count` right-hand sides of an array, from `first` on.
  template <bool kIn, class Real>
  JRX_INLINE void move(Real* array, int64_t first, int count, PackedMatrix<E> strip) const {
    const int n = n_, full = count / kLanes<E>;
    const int64_t down = (problem_.by_rows ? 1 : problem_.count) * kParts<E>;
    const int64_t across = (problem_.by_rows ? n : 1) * kParts<E>;
    array += first * across;
    for (int pack = 0; pack < full && problem_.by_rows; ++pack) {
      Real* const rows = array + pack * kLanes<E> * across;
      if constexpr (kIn) {
        rows_.load(rows, strip.packs + pack);
      } else {
        rows_.store(strip.packs + pack, rows);
      }
    }
    for (int i = 0; i < n && full > 0 && !problem_.by_rows; ++i) {
      for (int pack = 0; pack < full; ++pack) {
        Real* const at = array + i * down + pack * kLanes<E> * across;
        if constexpr (kIn) {
          strip.line(i)[pack] = load_pack<E>(at);
        } else {
          store_pack(strip.line(i)[pack], at);
        }
      }
    }
    // The first of the rest fills its vector, so that a single one never waits for a scalar store.
    for (int j = full * kLanes<E>; j < count; ++j) {
      for (int i = 0; i < n; ++i) {
        for (int part = 0; part < kParts<E>; ++part) {
          Real& outside = array[i * down + j * across + part];
          T& inside = strip.entry(i, j)[part * kLanes<E>];
          if constexpr (!kIn) {
            outside = inside;
          } else if (j % kLanes<E> == 0) {
            RealOf<E>(outside).store(&inside);
          } else {
            inside = outside;
          }
        }
      }
    }
  }

  const SolveProblem& problem_;
  const int n_;
  const LaneLayout<E> rows_;  // of a vector of right-hand sides that are rows
};

}  // namespace jrx::cpu::JRX_ISA
