// The smallest matrices: a thread factors one, or solves with it for one right-hand side.
//
// A block reads its matrices as one contiguous run, which passes through LDS for each thread to
// pick up its own. The factors leave the same way.
#include "gpu/solve/kernels.h"
#include "gpu/wave/staging.h"
#include "numeric/small_solves.h"

namespace jrx::gpu {
namespace {

constexpr int kThreads = 128;

// A block's LDS, which holds a piece of its run.
template <class E, int N>
class Stage {
  static constexpr int kEntries = N * N;
  // Matrices an odd number of vectors apart do not share LDS banks.
  static constexpr int kPitch = kEntries + (kEntries * sizeof(E) % 32 == 0 ? kPerVector<E> : 0);
  static constexpr int kSlot = kPitch * sizeof(E), kRoom = lds_bytes_per_thread(sizeof(E));
  static constexpr int kPieces = kSlot <= kRoom ? 1 : kSlot <= 2 * kRoom ? 2 : 4;
  static constexpr int kHeld = kThreads / kPieces, kPiece = kHeld * kEntries;

 public:
  // Gives this thread matrix `own` of the `count` in the run.
  JRX_DEVICE void load(const E* source, int count, unsigned own, SmallMatrix<E, N>& a) {
    const IncomingRun<E, kThreads, kThreads * kEntries> run(source, count * kEntries);
    JRX_UNROLL
    for (int piece = 0; piece < kPieces; ++piece) {
      if (piece > 0) __syncthreads();
      run.stage(piece * kPiece, (piece + 1) * kPiece, [&](unsigned i) { return place(i); });
      __syncthreads();
      if (piece == 0 || static_cast<int>(own / kHeld) == piece) a = slots_[own % kHeld].matrix;
    }
  }

  // The first `count` threads' matrices.
  JRX_DEVICE void store(E* target, int count, const SmallMatrix<E, N>& a) {
    JRX_NO_UNROLL
    for (int piece = 0; piece * kHeld < count; ++piece) {
      __syncthreads();
      if (static_cast<int>(threadIdx.x / kHeld) == piece) slots_[threadIdx.x % kHeld].matrix = a;
      __syncthreads();
      stage_out<kThreads, kPiece>(target + piece * kPiece,
                                  smaller(count * kEntries - piece * kPiece, int{kPiece}),
                                  [&](unsigned i) { return place(i); });
    }
  }

 private:
  JRX_DEVICE E* place(unsigned i) {
    return reinterpret_cast<E*>(this) + i + i / kEntries * (kPitch - kEntries);
  }

  union alignas(kSlot % 16 == 0 ? 16 : alignof(E)) Slot {
    SmallMatrix<E, N> matrix;
    E padded[kPitch];
  } slots_[kHeld];
};

// Leaves L and U in `a`, and each step's exchange in `pivots`.
template <int K = 0, class E, int N>
JRX_DEVICE void factor_lu(SmallMatrix<E, N>& a, int (&pivots)[N]) {
  pivots[K] = K;
  if constexpr (K < N - 1) {
    pivots[K] = raise_pivot<K, true>(a, nullptr, Care::kPlain);
    const E scale = multiplier_scale(a(K, K));
    JRX_UNROLL
    for (int i = K + 1; i < N; ++i) {
      a(i, K) = a(i, K) * scale;
      JRX_UNROLL
      for (int j = K + 1; j < N; ++j) a(i, j) = subtract_product(a(i, j), a(i, K), a(K, j));
    }
    factor_lu<K + 1>(a, pivots);
  }
}

// From a row's place after the exchanges, to where it was before.
template <int N>
JRX_DEVICE int undo_exchanges(const int (&pivots)[N], int place) {
  JRX_UNROLL
  for (int k = N - 1; k >= 0; --k) {
    place = select(place == k, pivots[k], select(place == pivots[k], k, place));
  }
  return place;
}

template <class E, int N>
JRX_DEVICE void serve_lu(SmallMatrix<E, N>& a, const SolveProblem& problem, int64_t index) {
  int pivots[N];
  factor_lu(a, pivots);
  JRX_UNROLL
  for (int i = 0; i < N; ++i) {
    problem.pivots[index * N + i] = pivots[i];
    problem.permutation[index * N + i] = undo_exchanges(pivots, i);
  }
}

template <class E, int N>
JRX_DEVICE void serve_cholesky(SmallMatrix<E, N>& a, const SolveProblem& problem) {
  JRX_UNROLL
  for (int at = 0; at < N * N; ++at) {
    const int i = at / N, j = at % N;
    if (i > j) continue;
    const E stored =
        select(problem.hermitian == Hermitian::kFromUpper, a(i, j), conjugate(a(j, i)));
    a(i, j) =
        select(problem.hermitian == Hermitian::kMean, hermitian_mean(a(i, j), a(j, i)), stored);
  }
  RealOf<E> reciprocals[N];
  const bool is_definite = factor_cholesky(a, reciprocals);
  JRX_UNROLL
  for (int at = 0; at < N * N; ++at) {
    const int i = at / N, j = at % N;
    if (i > j) continue;
    const E entry = select(is_definite, a(i, j), filled<E>(not_a_number<RealOf<E>>()));
    a(j, i) = select(problem.upper, E(0), conjugate(entry));
    a(i, j) = select(problem.upper || i == j, entry, E(0));
  }
}

// An upper triangle is a lower one with its rows and its columns reversed.
template <class E, int N>
JRX_DEVICE void substitute(const SmallMatrix<E, N>& a, Triangle triangle, E (&x)[N]) {
  const auto entry = [&](int i, int k) JRX_LAMBDA {
    const auto of = [&](int row, int column) JRX_LAMBDA {
      return select(triangle.transposed, a(column, row), a(row, column));
    };
    const E stored = select(triangle.lower, of(i, k), of(N - 1 - i, N - 1 - k));
    return select(triangle.conjugated, conjugate(stored), stored);
  };
  const auto reverse_if_upper = [&]() JRX_LAMBDA {
    JRX_UNROLL
    for (int i = 0; i < N / 2; ++i) swap_if(!triangle.lower, x[i], x[N - 1 - i]);
  };
  reverse_if_upper();
  JRX_UNROLL
  for (int k = 0; k < N; ++k) {
    if (!triangle.unit) x[k] = x[k] * reciprocal(entry(k, k));
    JRX_UNROLL
    for (int i = 0; i < N; ++i) {
      if (i > k) x[i] = subtract_product(x[i], entry(i, k), x[k]);
    }
  }
  reverse_if_upper();
}

// kSolve and kSubstitute.
template <class E, int N>
JRX_DEVICE void serve_side(SmallMatrix<E, N>& a, const SolveProblem& problem, int64_t index,
                           int64_t side) {
  int sources[N], targets[N];
  JRX_UNROLL
  for (int i = 0; i < N; ++i) sources[i] = targets[i] = i;
  if (problem.exchanges) {
    int pivots[N];
    JRX_UNROLL
    for (int k = 0; k < N; ++k) {
      const int given = problem.exchanges[index * N + k];
      pivots[k] = select(given >= 0 && given < N, given, k);
    }
    JRX_UNROLL
    for (int i = 0; i < N; ++i) {
      sources[i] = undo_exchanges(pivots, i);
      swap_if<int>(problem.triangles[0].transposed, sources[i], targets[i]);
    }
  }
  const Sides<const E> sides(static_cast<const E*>(problem.sides), problem, index);
  E x[N];
  JRX_UNROLL
  for (int i = 0; i < N; ++i) x[i] = *sides.at(sources[i], side);
  if (problem.task == SolveTask::kSolve) {
    solve_in_place(a, x);
  } else {
    JRX_NO_UNROLL
    for (int t = 0; t < problem.triangle_count; ++t) substitute(a, triangle_of(problem, t), x);
  }
  const Sides<E> solutions(static_cast<E*>(problem.results), problem, index);
  JRX_UNROLL
  for (int i = 0; i < N; ++i) *solutions.at(targets[i], side) = x[i];
}

constexpr bool has_sides(SolveTask task) {
  return task == SolveTask::kSolve || task == SolveTask::kSubstitute;
}

template <class E, int N>
__global__ void JRX_LAUNCH_BOUNDS(kThreads, sizeof(E) == 4 ? 4 : 2)
    solve_registers(SolveArguments arguments) {
  const SolveProblem& problem = arguments.problem;
  const Jobs::Share share = arguments.jobs.share(arguments.block());
  const Jobs::Job own = arguments.jobs.job(share, threadIdx.x);
  const int matrices = arguments.jobs.job(share, kThreads - 1).matrix + 1;
  const int64_t index = share.first_matrix + own.matrix, offset = share.first_matrix * N * N;
  const bool has_job = static_cast<int>(threadIdx.x) < share.count;

  auto& stage = lds_as<Stage<E, N>>();
  SmallMatrix<E, N> a;
  stage.load(static_cast<const E*>(problem.matrices) + offset, matrices, own.matrix, a);
  if (has_sides(problem.task)) {
    if (has_job) serve_side(a, problem, index, own.part);
    return;
  }
  if (has_job && problem.task == SolveTask::kLu) serve_lu(a, problem, index);
  if (has_job && problem.task == SolveTask::kCholesky) serve_cholesky(a, problem);
  stage.store(static_cast<E*>(problem.results) + offset, matrices, a);
}

template <class E, int N = 1>
Status launch_order(const SolveProblem& problem, const Limits& limits, void* stream) {
  if constexpr (N < kMaxSolveRegisterOrder) {
    if (problem.n > N) return launch_order<E, N + 1>(problem, limits, stream);
  }
  const Jobs jobs(problem.batch, has_sides(problem.task) ? problem.count : 1, kThreads);
  return launch_in_grids(solve_registers<E, N>, {jobs.blocks(), kThreads, sizeof(Stage<E, N>)},
                         limits, stream, SolveArguments{problem, jobs});
}

}  // namespace

Status launch_solve_registers(const SolveProblem& problem, const Limits& limits, void* stream) {
  return visit_matrix_type(problem.dtype, [&](auto tag) {
    return launch_order<typename decltype(tag)::Type>(problem, limits, stream);
  });
}

}  // namespace jrx::gpu
