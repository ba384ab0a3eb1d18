// The smallest matrices: one a thread, in registers.
//
// A block reads its matrices as one contiguous run into LDS, where each thread picks up its own.
// Elimination is straight-line code without a shuffle or a barrier, so memory sets the pace.
#include "gpu/det/common.h"
#include "gpu/wave/shuffle.h"
#include "gpu/wave/staging.h"
#include "numeric/balance.h"
#include "numeric/closed_forms.h"

namespace jrx::gpu {
namespace {

template <class E, int N>
struct RegisterTile {
  static constexpr int kEntries = N * N;
  static constexpr int kBytes = kEntries * sizeof(E);
  static constexpr int kThreads = kBytes <= 128 ? 128 : 64;
  // Tiny matrices come several to a thread, which spreads the cost of staging and of a block.
  static constexpr int kTurns = kBytes <= 16 ? 8 : kBytes <= 36 ? 4 : kBytes <= 72 ? 2 : 1;
  static constexpr int kMatrices = kThreads * kTurns;
  static constexpr bool kInVectors = kBytes % 16 == 0;
  // Matrices an odd number of vectors apart do not share LDS banks.
  static constexpr int kPadding = kBytes % 32 == 0 ? kPerVector<E> : 0;

  alignas(16) E entries[kMatrices][kEntries + kPadding];
  Balance<E, N> balances[kThreads];
};

// A thread's matrix where it lies in LDS.
template <class E, int N>
struct StagedMatrix {
  static constexpr int kStep = RegisterTile<E, N>::kInVectors ? kPerVector<E> : 1;

  E* entries;

  JRX_DEVICE static constexpr int order() { return N; }
  JRX_DEVICE E& operator()(int i, int j) const { return entries[i * N + j]; }

  JRX_DEVICE void read(SmallMatrix<E, N>& a) const {
    JRX_UNROLL
    for (int at = 0; at < N * N; at += kStep) copy_elements<kStep>(entries + at, a.entries + at);
  }

  template <bool kTransposed>
  JRX_DEVICE void write(const SmallMatrix<E, N>& a) const {
    JRX_UNROLL
    for (int at = 0; at < N * N; at += kStep) {
      Vector<E> vector;
      JRX_UNROLL
      for (int i = 0; i < kStep; ++i) {
        vector.elements[i] = kTransposed ? a((at + i) % N, (at + i) / N) : a.entries[at + i];
      }
      if constexpr (kStep == 1) {
        entries[at] = vector.elements[0];
      } else {
        vector_at(entries + at) = vector;
      }
    }
  }

  JRX_DEVICE void write(const SmallMatrix<E, N>& a, bool transposed) const {
    transposed ? write<true>(a) : write<false>(a);
  }
};

template <bool kInvert, class E, int N>
JRX_DEVICE Determinant<E> solve(StagedMatrix<E, N> staged, Balance<E, N>& balance,
                                bool transposed) {
  using R = RealOf<E>;
  SmallMatrix<E, N> a;
  staged.read(a);
  const Norms<R, N> norms = norms_of(a);
  if constexpr (N == 2 || N == 3) {
    if (is_special(a, norms.check)) {
      const Determinant<E> det = factor_special<kInvert>(a);
      if constexpr (kInvert) staged.write(a, transposed);
      return det;
    }
  }

  // Up to order 2 there is no pivot to choose.
  const bool plain = N > 2 ? norms.check.is_plain() : norms.check.in_range();
  R weights[N] = {};
  const bool balanced = !plain && (N <= 2 || weigh_rows(a, norms, weights));
  if (balanced) {
    balance.apply(staged, true);
    staged.read(a);
    JRX_UNROLL
    for (int i = 0; i < N; ++i) weights[i] = balance.weight(i);
  }
  const Care care = plain ? Care::kPlain : balanced ? Care::kBalanced : Care::kWeighted;
  Determinant<E> det = factor<kInvert>(a, weights, care, transposed);
  if constexpr (kInvert) staged.write(a, transposed);
  if (balanced) {
    const bool defined = det.restore(balance.total, balance.finite);
    if constexpr (kInvert) balance.restore_inverse(staged, defined, transposed);
  }
  return det;
}

template <class E, int N, bool kInvert>
__global__ void __launch_bounds__((RegisterTile<E, N>::kThreads))
    det_registers(DetProblem problem) {
  using Tile = RegisterTile<E, N>;
  Tile& tile = *reinterpret_cast<Tile*>(dynamic_lds());
  E* const entries = reinterpret_cast<E*>(&tile);
  const auto place = [=](unsigned i) { return entries + i + i / Tile::kEntries * Tile::kPadding; };
  const int thread = threadIdx.x;

  const int64_t stride = int64_t{gridDim.x} * Tile::kMatrices;
  for (int64_t first = int64_t{blockIdx.x} * Tile::kMatrices; first < problem.batch;
       first = opaque_scalar(first + stride)) {
    const int count = static_cast<int>(smaller(problem.batch - first, int64_t{Tile::kMatrices}));
    stage_in<Tile::kThreads, (Tile::kTurns * Tile::kBytes + 15) / 16>(
        static_cast<const E*>(problem.matrices) + first * Tile::kEntries, count * Tile::kEntries,
        place);
    __syncthreads();
    JRX_NO_UNROLL
    for (int matrix = thread; matrix < count; matrix += Tile::kThreads) {
      const StagedMatrix<E, N> staged{tile.entries[matrix]};
      store_results(
          solve<kInvert>(staged, tile.balances[thread], opaque_scalar(int{problem.transposed})),
          problem, first + matrix);
      if constexpr (Tile::kTurns == 1) break;
    }
    __syncthreads();
    if constexpr (kInvert) {
      stage_out<Tile::kThreads>(static_cast<E*>(problem.inverse) + first * Tile::kEntries,
                                count * Tile::kEntries, place);
      __syncthreads();
    }
  }
}

template <class E, int N = 1>
Status launch_order(const DetProblem& problem, const Limits& limits, void* stream) {
  if constexpr (N < max_register_order(sizeof(E))) {
    if (problem.n > N) return launch_order<E, N + 1>(problem, limits, stream);
  }
  using Tile = RegisterTile<E, N>;
  const Grid grid{blocks_for(problem.batch, Tile::kMatrices, limits), Tile::kThreads, sizeof(Tile)};
  return launch(problem.inverse ? det_registers<E, N, true> : det_registers<E, N, false>, grid,
                stream, problem);
}

}  // namespace

Status launch_det_registers(const DetProblem& problem, const Limits& limits, void* stream) {
  return visit_matrix_type(problem.dtype, [&](auto tag) {
    return launch_order<typename decltype(tag)::Type>(problem, limits, stream);
  });
}

}  // namespace jrx::gpu
