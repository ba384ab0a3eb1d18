// What the kernels of determinants and Pfaffians share: spreading a batch over threads and storing
// results.
#pragma once

#include "cpu/factor/lane_layout.h"
#include "cpu/ranges.h"
#include "cpu/workspace.h"
#include "numeric/determinant.h"
#include "plan/det.h"

namespace jrx::cpu::JRX_ISA {

// Rough cycles for one matrix, in any of the kernels.
template <class E>
int64_t cycles_per_matrix(const DetProblem& problem) {
  const int64_t n = problem.n;
  const int64_t products = n * n * n * kParts<E> * kParts<E> / (problem.inverse ? 1 : 3);
  return (products + 16 * n * n * kParts<E> + 32) / kLanes<E>;
}

template <class E>
__attribute__((noinline)) E with_subnormal_lanes(Determinant<E> det, MaskOf<E> tiny, E others) {
  E value;
  with_underflow(Underflow::kGradual, [&] { value = det.value(); });
  return select(tiny, value, others);
}

// Stores the first `count` lanes as the results of the matrices from `first` on.
template <class E>
JRX_INLINE void store_results(const Determinant<E>& det, const DetProblem& problem, int64_t first,
                              int count) {
  using T = ScalarOf<E>;
  if (problem.sign || problem.logabsdet) {
    const auto [sign, logabsdet] = det.signed_log();
    if (problem.sign) store_pack(sign, static_cast<T*>(problem.sign) + first * kParts<E>, count);
    if (problem.logabsdet) store_pack(logabsdet, static_cast<T*>(problem.logabsdet) + first, count);
  }
  if (problem.det) {
    E value = det.value();
    const MaskOf<E> tiny = det.exponent() < RealOf<E>(Format<T>::kMantissaBits - Format<T>::kBias);
    if (any(tiny)) value = with_subnormal_lanes(det, tiny, value);
    store_pack(value, static_cast<T*>(problem.det) + first * kParts<E>, count);
  }
}

// The same for `count` matrices in consecutive tiles.
template <class E>
__attribute__((noinline)) void store_tiles(const Determinant<E>* dets, const DetProblem& problem,
                                           int64_t first, int count) {
  const DetProblem local = problem;  // which no store can change
  for (; count > 0; count -= kLanes<E>, first += kLanes<E>) {
    store_results(*dets++, local, first, smaller(count, kLanes<E>));
  }
}

// A logarithm is one long chain of instructions. Those of several tiles overlap if taken together.
constexpr int kTilesTogether = 16;

// Runs a kernel that takes a tile, one matrix a lane, as kernel(matrices, inverses, scratch).
template <class E, class Kernel>
void for_tiles(const DetProblem& problem, const Pool& pool, size_t scratch_bytes,
               const Kernel& kernel) {
  using T = ScalarOf<E>;
  const int64_t reals = int64_t{problem.n} * problem.n * kParts<E>;
  const int64_t tiles = divide_up(problem.batch, kLanes<E>);
  const int workers = workers_for(problem.batch * cycles_per_matrix<E>(problem), tiles, pool);
  const Workspace scratch(workers, scratch_bytes);
  const Workspace last_tile(1, problem.batch % kLanes<E> ? reals * kVectorBytes : 0);

  for_ranges(pool, workers, tiles, [&](int worker, int64_t begin, int64_t end) {
    void* const memory = scratch.of(worker);
    const int64_t last = smaller(end * kLanes<E>, problem.batch), step = reals * kLanes<E>;
    Determinant<E> dets[kTilesTogether];
    for (int64_t first = begin * kLanes<E>; first < last; first += kTilesTogether * kLanes<E>) {
      const int count =
          static_cast<int>(smaller(last - first, int64_t{kTilesTogether * kLanes<E>}));
      const T* matrices = static_cast<const T*>(problem.matrices) + first * reals;
      T* inverses = problem.inverse ? static_cast<T*>(problem.inverse) + first * reals : nullptr;
      Determinant<E>* det = dets;
      for (int left = count; left > 0; left -= kLanes<E>, matrices += step) {
        T* target = inverses;
        const bool partial = __builtin_expect(left < kLanes<E>, false);
        if (partial) target = filled_tile<E>(matrices, left, reals, last_tile.of(0));
        *det++ = kernel(partial ? target : matrices, target, memory);
        if (!inverses) continue;
        if (partial) __builtin_memcpy(inverses, target, left * reals * sizeof(T));
        inverses += step;
      }
      store_tiles(dets, problem, first, count);
    }
  });
}

}  // namespace jrx::cpu::JRX_ISA
