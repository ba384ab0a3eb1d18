// Picks the Pfaffian kernel for a problem.
#include "cpu/pfaffian/blocked.h"
#include "cpu/pfaffian/lanes.h"
#include "cpu/pfaffian/registers.h"

namespace jrx::cpu::JRX_ISA {
namespace {

// Straight-line code takes long to compile. It gains less for complex numbers, and the baseline is
// rare.
template <class E>
constexpr int kMaxSkewRegisterOrder = kIsComplex<E> || !kHasFma ? 4 : 8;

// A tile costs the same however few of its lanes are in use, and a call's tables as much as a tile.
// It breaks even with the blocked kernel when a batch has n / kFullSkewTileOrder tiles.
constexpr int kFullSkewTileOrder = 32;

template <class E>
bool skew_lanes_win(int n, int64_t batch) {
  const bool filled = batch > 1 && batch >= divide_up(n * kLanes<E>, kFullSkewTileOrder);
  return n <= 8 || (n <= kMaxSkewLaneOrder && filled);
}

template <class E, int N = 2>
void run_even_order(const PfaffianProblem& problem, const Pool& pool) {
  if constexpr (N <= kMaxSkewRegisterOrder<E>) {
    if (problem.n > N) return run_even_order<E, N + 2>(problem, pool);
    count_call(PfaffianKernel::kRegisters);
    problem.inverse ? SkewRegisterKernel<E, N, true>::run(problem, pool)
                    : SkewRegisterKernel<E, N, false>::run(problem, pool);
  } else if (skew_lanes_win<E>(problem.n, problem.batch)) {
    count_call(PfaffianKernel::kLanes);
    SkewLaneKernel<E>::run(problem, pool);
  } else {
    count_call(PfaffianKernel::kBlocked);
    SkewBlockedKernel<E>::run(problem, pool);
  }
}

}  // namespace

void run(const PfaffianProblem& problem, const Pool& pool) {
  if (problem.batch == 0) return;
  visit_matrix_type(problem.dtype, [&](auto tag) {
    run_even_order<PackOf<typename decltype(tag)::Type>>(problem, pool);
  });
}

}  // namespace jrx::cpu::JRX_ISA
