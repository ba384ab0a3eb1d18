// The smallest matrices: one a thread, in registers.
//
// A block reads its matrices as one contiguous run, which passes through LDS for each thread to
// pick up its own. Elimination is straight-line code without a shuffle or a barrier, so memory sets
// the pace.
#include <algorithm>

#include "gpu/det/kernels.h"
#include "gpu/det/results.h"
#include "gpu/wave/staging.h"
#include "numeric/closed_forms.h"

namespace jrx::gpu {
namespace {

// A block's LDS, which holds a piece of its run.
template <class E, int N>
struct Stage {
  static constexpr int kEntries = N * N;
  static constexpr int kBytes = kEntries * sizeof(E);
  static constexpr bool kInVectors = kBytes % 16 == 0;
  // Matrices an odd number of vectors apart do not share LDS banks.
  static constexpr int kPitch = kEntries + (kBytes % 32 == 0 ? kPerVector<E> : 0);
  static constexpr int kSlot = kPitch * sizeof(E), kRoom = lds_bytes_per_thread(sizeof(E));

  static constexpr int kThreads = kBytes <= 128 ? 128 : 64;
  // Tiny matrices come several to a thread, which spreads the cost of staging and of a block.
  static constexpr int kTurns = std::clamp(kRoom / kSlot, 1,
                                           kBytes <= 16   ? 8
                                           : kBytes <= 36 ? 4
                                           : kBytes <= 72 ? 2
                                                          : 1);
  static constexpr int kMatrices = kThreads * kTurns;
  // A piece is a whole number of vectors.
  static constexpr int kGrain = kInVectors ? 1 : kPerVector<E>;
  static constexpr int kMostHeld = kThreads * kRoom / kSlot / kGrain * kGrain;
  static constexpr int kPieces = divide_up(kMatrices, kMostHeld);
  static constexpr int kHeld = round_up(divide_up(kMatrices, kPieces), kGrain);

  alignas(16) E matrices[kHeld][kPitch];

  JRX_DEVICE E* operator()(unsigned i) {
    return reinterpret_cast<E*>(this) + i + i / kEntries * (kPitch - kEntries);
  }

  // Room for a thread's balancing, while its matrix is in registers.
  JRX_DEVICE Exponent* exponents(int matrix) {
    static_assert(kMatrices * 2 * N * sizeof(Exponent) <= kHeld * kSlot);
    if constexpr (kPieces == 1) return reinterpret_cast<Exponent*>(matrices[matrix]);
    return reinterpret_cast<Exponent*>(this) + matrix * 2 * N;
  }

  JRX_DEVICE void read(int slot, SmallMatrix<E, N>& a) {
    JRX_UNROLL
    for (int at = 0; at < kEntries; ++at) {
      if (!kInVectors) a.entries[at] = matrices[slot][at];
      if (kInVectors && at % kPerVector<E> == 0)
        vector_at(&matrices[slot][at]).read(a.entries + at);
    }
  }

  JRX_DEVICE void write(int slot, const SmallMatrix<E, N>& a) {
    JRX_UNROLL
    for (int at = 0; at < kEntries; ++at) {
      if (!kInVectors) matrices[slot][at] = a.entries[at];
      if (kInVectors && at % kPerVector<E> == 0)
        vector_at(&matrices[slot][at]).write(a.entries + at);
    }
  }
};

// Balances `a` if it needs that, and factors it.
template <bool kInvert, class E, int N>
JRX_DEVICE Results<E> solve(SmallMatrix<E, N>& a, const E* source, Balancing<E> balancing,
                            bool transposed) {
  using R = RealOf<E>;
  const Norms<R, N> norms = norms_of(a);
  if constexpr (N == 2 || N == 3) {
    if (is_special(a, norms.check)) return {factor_special<kInvert>(a), Scale{}};
  }

  // Up to order 2 there is no pivot to choose.
  const bool plain = N > 2 ? norms.check.is_plain() : norms.check.in_range();
  R weights[N] = {};
  const bool balanced = !plain && (N <= 2 || weigh_rows(a, norms, weights));
  Scale scale;
  if (balanced) {
    scale = balancing.find(source, true, Team<1>());
    JRX_UNROLL
    for (int i = 0; i < N; ++i) weights[i] = balancing.weight(i, scale);
    // Read anew, rather than kept in registers all that time.
    const bool is_scaled = scale.is(Scale::kScaled);
    JRX_UNROLL
    for (int at = 0; at < N * N; ++at) {
      const int exponent = is_scaled ? balancing.exponent(at / N, at % N) : 0;
      a.entries[at] = pinned_vector(shifted(source[at], -exponent));
    }
  }
  const Care care = plain ? Care::kPlain : balanced ? Care::kBalanced : Care::kWeighted;
  return {factor<kInvert>(a, weights, care, transposed), scale};
}

// From the inverse of the balanced matrix to that of the given one, or to its adjugate.
template <class E, int N>
JRX_DEVICE void convert_inverse(SmallMatrix<E, N>& a, const Results<E>& results,
                                Balancing<E> balancing, bool cofactors) {
  RealOf<E> sum = 0;
  JRX_UNROLL
  for (int at = 0; at < N * N; ++at) sum += magnitude(a.entries[at]);
  Conversion<E> convert = results.conversion(cofactors);
  convert.fail_if(cofactors && convert.may_overflow(sum));
  const bool is_scaled = convert.is_scaled;
  int of_rows[N];
  JRX_UNROLL
  for (int j = 0; j < N; ++j) of_rows[j] = is_scaled ? balancing.of_row(j) : 0;
  JRX_UNROLL
  for (int i = 0; i < N; ++i) {
    const int of_column = is_scaled ? balancing.of_column(i) : 0;
    JRX_UNROLL
    for (int j = 0; j < N; ++j) {
      a(i, j) = pinned_vector(convert(a(i, j), of_column + of_rows[j]));
    }
  }
}

// Stores the scalars of one matrix, and with kInvert leaves its other result in `a`.
template <bool kInvert, class E, int N>
JRX_DEVICE void serve(SmallMatrix<E, N>& a, const DetProblem& problem, int64_t index,
                      Exponent* exponents) {
  const Balancing<E> balancing(exponents, N);
  const E* const source = static_cast<const E*>(problem.matrices) + index * N * N;
  const Results<E> results = solve<kInvert>(a, source, balancing, problem.transposed);
  results.store_scalars(problem, index);
  if constexpr (kInvert) {
    if (results.needs_conversion(problem.cofactors))
      convert_inverse(a, results, balancing, problem.cofactors);
    JRX_UNROLL
    for (int i = 0; i < N; ++i) {
      JRX_UNROLL
      for (int j = 0; j < N; ++j) {
        if (j < i) swap_if(problem.transposed, a(i, j), a(j, i));
      }
    }
  }
}

template <class E, int N, bool kInvert>
__global__ void JRX_LAUNCH_BOUNDS((Stage<E, N>::kThreads), sizeof(E) == 4 ? 4 : 2)
    det_registers(DetArguments arguments) {
  using S = Stage<E, N>;
  constexpr int kPiece = S::kHeld * S::kEntries;
  const DetProblem& problem = arguments.problem;
  S& stage = lds_as<S>();
  const auto place = [&](unsigned i) { return stage(i); };
  const int thread = threadIdx.x, own_piece = threadIdx.x / S::kHeld, slot = threadIdx.x % S::kHeld;
  const int64_t first = arguments.block() * S::kMatrices;
  const int count = static_cast<int>(smaller(problem.batch - first, int64_t{S::kMatrices}));

  const IncomingRun<E, S::kThreads, S::kMatrices * S::kEntries> run(
      static_cast<const E*>(problem.matrices) + first * S::kEntries, count * S::kEntries);
  const auto store_piece = [&](int piece) {
    __syncthreads();
    E* const target = static_cast<E*>(problem.inverse) + first * S::kEntries + piece * kPiece;
    stage_out<S::kThreads, kPiece>(target, smaller(count * S::kEntries - piece * kPiece, kPiece),
                                   place);
  };

  SmallMatrix<E, N> a;
  if constexpr (S::kPieces == 1) {
    run.stage(0, kPiece, place);
    __syncthreads();
    JRX_NO_UNROLL
    for (int matrix = thread; matrix < count; matrix += S::kThreads) {
      stage.read(matrix, a);
      serve<kInvert>(a, problem, first + matrix, stage.exponents(matrix));
      if constexpr (kInvert) stage.write(matrix, a);
      if constexpr (S::kTurns == 1) break;
    }
    if constexpr (kInvert) store_piece(0);
  } else {
    JRX_UNROLL
    for (int piece = 0; piece < S::kPieces; ++piece) {
      run.stage(piece * kPiece, (piece + 1) * kPiece, place);
      __syncthreads();
      if (own_piece == piece) stage.read(slot, a);
      __syncthreads();
    }
    if (thread < count) serve<kInvert>(a, problem, first + thread, stage.exponents(thread));
    JRX_NO_UNROLL
    for (int piece = 0; kInvert && piece * S::kHeld < count; ++piece) {
      __syncthreads();
      if (own_piece == piece) stage.write(slot, a);
      store_piece(piece);
    }
  }
}

template <class E, int N = 1>
Status launch_order(const DetProblem& problem, const Limits& limits, void* stream) {
  if constexpr (N < max_register_order(sizeof(E))) {
    if (problem.n > N) return launch_order<E, N + 1>(problem, limits, stream);
  }
  using S = Stage<E, N>;
  const Grid grid{divide_up(problem.batch, S::kMatrices), S::kThreads, sizeof(S)};
  return launch_in_grids(problem.inverse ? det_registers<E, N, true> : det_registers<E, N, false>,
                         grid, limits, stream, DetArguments{problem});
}

}  // namespace

Status launch_det_registers(const DetProblem& problem, const Limits& limits, void* stream) {
  return visit_matrix_type(problem.dtype, [&](auto tag) {
    return launch_order<typename decltype(tag)::Type>(problem, limits, stream);
  });
}

}  // namespace jrx::gpu
