// The smallest skew matrices: one a thread, in registers.
//
// A block reads its matrices as one contiguous run, which passes through LDS in pieces for each
// thread to pick up its own. The results leave the same way.
#pragma once

#include "gpu/pfaffian/operand.h"
#include "gpu/runtime/grids.h"
#include "gpu/wave/staging.h"
#include "numeric/small_skew.h"

namespace jrx::gpu::pfaffian {

// A block's LDS, which holds a piece of its run. At an even order a matrix is whole vectors.
template <class E, int N>
struct Stage {
  static constexpr int kEntries = N * N, kBytes = kEntries * sizeof(E);
  // Matrices an odd number of vectors apart do not share LDS banks.
  static constexpr int kPitch = kEntries + (kBytes % 32 == 0 ? kPerVector<E> : 0);
  static constexpr int kThreads = kBytes <= 32 ? 256 : kBytes <= 128 ? 128 : 64;
  static constexpr int kMostHeld = kThreads * lds_bytes_per_thread(sizeof(E)) / sizeof(E[kPitch]);
  static constexpr int kPieces = divide_up(kThreads, kMostHeld);
  static constexpr int kHeld = divide_up(kThreads, kPieces);

  alignas(16) E matrices[kHeld][kPitch];

  JRX_DEVICE E* operator()(unsigned i) { return &matrices[i / kEntries][i % kEntries]; }

  JRX_DEVICE void read(int slot, bool symmetrizes, SmallSkew<E, N>& a) {
    E whole[kEntries];
    JRX_UNROLL
    for (int at = 0; at < kEntries; at += kPerVector<E>) {
      vector_at(&matrices[slot][at]).read(whole + at);
    }
    a.for_entries([&](int i, int j) JRX_LAMBDA {
      const E upper = whole[i * N + j];
      a(i, j) = select(symmetrizes, skew_part<false>(upper, whole[j * N + i]), upper);
    });
  }

  JRX_DEVICE void write(int slot, SmallSkew<E, N>& a) {
    E whole[kEntries] = {};
    a.for_entries([&](int i, int j)
                      JRX_LAMBDA { whole[j * N + i] = -(whole[i * N + j] = a(i, j)); });
    JRX_UNROLL
    for (int at = 0; at < kEntries; at += kPerVector<E>) {
      vector_at(&matrices[slot][at]).write(whole + at);
    }
  }
};

// Stores the scalars of one matrix, and leaves its other result in `a`.
template <class E, int N>
JRX_DEVICE void serve(SmallSkew<E, N>& a, const PfaffianProblem& problem, int64_t index) {
  const Bordered kind = bordered_of(problem);
  const SkewOperand<E> source{{static_cast<const E*>(problem.matrices) + index * N * N, N},
                              problem.skew_symmetrize};
  SkewPivots<E> pivots;
  int scales[N] = {}, sources[N / 2], taken = 0, finite = true, is_balanced = !is_plain(a);
  JRX_NO_UNROLL
  for (;; is_balanced = true) {
    if (JRX_RARELY(is_balanced)) {
      taken = GroupLines<E, 1, N>{source}.balance(scales);
      a.for_entries([&](int i, int j) JRX_LAMBDA {
        a(i, j) = pinned_vector(shifted(source(i, j), -scales[i] - scales[j]));
        finite = pinned_vector(select(is_finite(a(i, j)), finite, 0));
      });
    }
    if constexpr (N == 4) {
      pivots = expand_order_four<true>(a.entries, kind);
    } else {
      pivots = {};
      eliminate_pairs<N - 2>(a, kind, pivots, sources);
    }
    if (!JRX_RARELY(!is_balanced && pivots.has_tiny_pivot())) break;
  }
  store_pfaffian(problem, index, pivots, taken, finite);
  if (!problem.inverse) return;
  int exponent = problem.cofactors ? taken : 0;
  if constexpr (N != 4) {
    Border<E> border(kind, pivots);
    border_pairs<0>(a, border, sources);
    exponent += border.exponent();
  }
  if (!JRX_RARELY(is_balanced) && !problem.cofactors) return;
  a.for_entries([&](int i, int j) JRX_LAMBDA {
    const E entry = shifted(a(i, j), exponent - scales[i] - scales[j]);
    a(i, j) = select(finite != 0, entry, filled<E>(not_a_number<RealOf<E>>()));
  });
}

template <class E, int N>
__global__ void JRX_LAUNCH_BOUNDS((Stage<E, N>::kThreads), sizeof(E) == 4 ? 4 : 2)
    pf_registers(PfaffianArguments arguments) {
  using S = Stage<E, N>;
  constexpr int kPiece = S::kHeld * S::kEntries;
  const PfaffianProblem& problem = arguments.problem;
  S& stage = lds_as<S>();
  const auto place = [&](unsigned i) { return stage(i); };
  const int thread = threadIdx.x, own_piece = threadIdx.x / S::kHeld, slot = threadIdx.x % S::kHeld;
  const int64_t first = arguments.block() * S::kThreads;
  const int count = static_cast<int>(smaller(problem.batch - first, int64_t{S::kThreads}));

  const IncomingRun<E, S::kThreads, S::kThreads * S::kEntries> run(
      static_cast<const E*>(problem.matrices) + first * S::kEntries, count * S::kEntries);
  SmallSkew<E, N> a;
  JRX_UNROLL
  for (int piece = 0; piece < S::kPieces; ++piece) {
    if (piece > 0) __syncthreads();
    run.stage(piece * kPiece, (piece + 1) * kPiece, place);
    __syncthreads();
    if (own_piece == piece) stage.read(slot, problem.skew_symmetrize, a);
  }
  if (thread < count) serve(a, problem, first + thread);
  if (!problem.inverse) return;
  JRX_NO_UNROLL
  for (int piece = 0; piece * S::kHeld < count; ++piece) {
    __syncthreads();
    if (own_piece == piece) stage.write(slot, a);
    __syncthreads();
    E* const target = static_cast<E*>(problem.inverse) + first * S::kEntries + piece * kPiece;
    stage_out<S::kThreads, kPiece>(target, smaller(count * S::kEntries - piece * kPiece, kPiece),
                                   place);
  }
}

template <class E, int N>
Status launch_registers(const PfaffianProblem& problem, const Limits& limits, void* stream) {
  using S = Stage<E, N>;
  count_call(PfaffianKernel::kRegisters);
  const Grid grid{divide_up(problem.batch, S::kThreads), S::kThreads, sizeof(S)};
  return launch_in_grids(pf_registers<E, N>, grid, limits, stream, PfaffianArguments{problem});
}

}  // namespace jrx::gpu::pfaffian
