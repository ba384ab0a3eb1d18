// A matrix in the registers of a team, which is 4 to 128 threads. It is read once, and its factors
// stay in those registers until they are stored or have served every right-hand side.
#include <algorithm>

#include "gpu/factor/cholesky.h"
#include "gpu/factor/in_place.h"
#include "gpu/factor/lapack_lu.h"
#include "gpu/factor/sweep.h"
#include "gpu/solve/kernels.h"

namespace jrx::gpu {
namespace {

// A team's matrix, and its part of that matrix's work. Each kind of job adds its own `Lds` and
// `run`.
template <class Tile>
struct TeamJob {
  using E = typename Tile::Element;
  using Extent = typename Tile::Extent;
  static constexpr int kBlockThreads = std::max(Tile::kThreads, 64);
  static constexpr int kTeams = kBlockThreads / Tile::kThreads;

  const SolveProblem& problem;
  int64_t index, part, parts;
  bool is_spare;  // it repeats the last job, and stores nothing

  JRX_DEVICE static int slot() { return threadIdx.x / Tile::kThreads % kTeams; }
  JRX_DEVICE Extent extent() const { return Extent(problem.n, problem.n).opaque(); }

  JRX_DEVICE RowMajor<const E> matrix() const {
    return {static_cast<const E*>(problem.matrices) + index * (problem.n * problem.n), problem.n};
  }
  JRX_DEVICE RowMajor<E> factors() const {
    return {static_cast<E*>(problem.results) + index * (problem.n * problem.n), problem.n};
  }
  JRX_DEVICE Sides<const E> sides() const {
    return {static_cast<const E*>(problem.sides), problem, index};
  }
  JRX_DEVICE Sides<E> solutions() const {
    return {static_cast<E*>(problem.results), problem, index};
  }

  // Zeros, unless the matrix is wanted as it is stored.
  JRX_DEVICE void load(Tile& tile, bool wanted = true) const {
    tile.load(matrix(), {wanted ? problem.n : 0, problem.n});
  }
};

// kLu and kSolve.
template <class Tile>
struct LuJob : TeamJob<Tile> {
  using E = typename Tile::Element;
  static constexpr int kRows = Tile::kRows;

  struct Lds {
    typename Tile::Strip strip;
    Pivots<Tile> pivots;
    Handover<Tile, int> handover;
  };

  JRX_DEVICE void run(Lds& lds) const {
    Tile tile;
    this->load(tile);
    tile.fill_border(this->extent());
    RowLabels<Tile> labels(this->extent().rows);
    LapackLu<Tile> lu{lds.pivots};
    factor_in_place(tile, this->extent().columns, labels, lu, lds.strip, lds.handover);
    if (this->problem.task == SolveTask::kSolve) return solve(tile, labels, lds);
    store(tile, labels, lds.pivots);
    __syncthreads();
    if (JRX_RARELY(!lu.carried && !this->is_spare)) restore();
  }

 private:
  JRX_DEVICE void store(const Tile& tile, const RowLabels<Tile>& labels,
                        const Pivots<Tile>& pivots) const {
    const SolveProblem& problem = this->problem;
    JRX_UNROLL
    for (int r = 0; r < kRows; ++r) {
      const auto used = this->extent();
      if (this->is_spare || !Tile::has_row(r, used)) continue;
      const int i = Tile::row(r) - used.border, step = labels.step(r) - used.border;
      store_row(tile, r, this->factors()(step), used);
      if (Tile::across() > 0) continue;
      problem.pivots[this->index * problem.n + i] = pivots.exchanged(Tile::row(r)) - used.border;
      problem.permutation[this->index * problem.n + step] = i;
    }
  }

  JRX_DEVICE void restore() const {
    const int n = this->problem.n;
    const int32_t* const order = this->problem.permutation + this->index * n;
    JRX_NO_UNROLL
    for (int j = Team<Tile::kThreads>::member(); j < n; j += Tile::kThreads) {
      restore_upper<E>(this->factors(), {this->matrix().entries, n, order}, j);
    }
  }

  JRX_DEVICE void solve(const Tile& tile, const RowLabels<Tile>& labels, Lds& lds) const {
    const auto used = this->extent();
    const int64_t count = this->problem.count;
    int steps[kRows];
    JRX_UNROLL
    for (int r = 0; r < kRows; ++r) steps[r] = smaller(labels.step(r), used.rows);
    JRX_NO_UNROLL
    for (int64_t first = 0; first < count; first += Tile::kAcross) {
      const int64_t side = first + Tile::across();
      E x[kRows][1];
      JRX_UNROLL
      for (int r = 0; r < kRows; ++r) {
        x[r][0] = *this->sides().at(nearest_row<Tile>(r, used), smaller(side, count - 1));
      }
      JRX_NO_UNROLL
      for (int t = 0; t < 2; ++t) {
        TileTriangle<Tile> triangle{t == 0, false, {}};
        JRX_UNROLL
        for (int r = 0; r < kRows; ++r) {
          const E of_pivot = lds.pivots.reciprocals[smaller(steps[r], used.rows - 1)];
          triangle.reciprocals[r] = select(triangle.lower, E(1), of_pivot);
        }
        const auto lane_of = [&](int k) JRX_LAMBDA { return lds.pivots.lane(k); };
        sweep(tile, used, triangle, steps, lane_of, lds.handover.multipliers, x);
      }
      JRX_UNROLL
      for (int r = 0; r < kRows; ++r) {
        if (this->is_spare || side >= count || !Tile::has_row(r, used)) continue;
        *this->solutions().at(steps[r] - used.border, side) = x[r][0];
      }
    }
  }
};

template <class Tile>
struct CholeskyJob : TeamJob<Tile> {
  using E = typename Tile::Element;

  struct Lds {
    typename Tile::Strip strip;
    Handover<Tile, int> handover;
  };

  JRX_DEVICE void run(Lds& lds) const {
    const Hermitian hermitian = this->problem.hermitian;
    Tile tile;
    this->load(tile, hermitian != Hermitian::kFromUpper);
    if (hermitian != Hermitian::kFromLower) {
      merge_transpose(tile, this->matrix(), this->extent(), [=](E own, E other, bool) JRX_LAMBDA {
        return select(hermitian == Hermitian::kMean, hermitian_mean(own, other), conjugate(other));
      });
    }
    tile.fill_border(this->extent());
    RowLabels<Tile> labels(this->extent().rows);
    Cholesky<Tile> cholesky;
    factor_in_place(tile, this->extent().columns, labels, cholesky, lds.strip, lds.handover);
    if (this->is_spare) return;
    if (JRX_RARELY(!cholesky.carried)) return store_failure();
    JRX_UNROLL
    for (int r = 0; r < Tile::kRows; ++r) {
      const auto used = this->extent();
      if (!Tile::has_row(r, used)) continue;
      const int i = Tile::row(r) - used.border;
      const RowMajor<E> factor = this->factors();
      if (this->problem.upper) {
        store_adjoint_row(tile, r, RowMajor<E>{factor.entries + i, factor.pitch}, used);
      } else {
        store_row(tile, r, factor(i), used);
      }
    }
  }

 private:
  JRX_DEVICE void store_failure() const {
    const int n = this->problem.n;
    JRX_NO_UNROLL
    for (int j = Team<Tile::kThreads>::member(); j < n; j += Tile::kThreads) {
      JRX_NO_UNROLL
      for (int i = 0; i < n; ++i) {
        const bool is_inside = this->problem.upper ? i <= j : j <= i;
        this->factors()(i)[j] = select(is_inside, filled<E>(not_a_number<RealOf<E>>()), E(0));
      }
    }
  }
};

// The tile holds both triangles, each as it is used. A turn takes a vector of right-hand sides for
// each thread across. The jobs of a matrix take turns side by side, so their accesses coalesce.
template <class Tile>
struct SubstitutionJob : TeamJob<Tile> {
  using E = typename Tile::Element;
  static constexpr int kRows = Tile::kRows, kSides = kPerVector<E>;
  static constexpr int kTurn = kSides * Tile::kAcross;

  using Lds = typename Tile::SharedPanel;

  JRX_DEVICE void run(Lds& lds) const {
    const SolveProblem& problem = this->problem;
    Tile tile;
    load_triangles(tile);
    int steps[kRows], sources[kRows], targets[kRows];
    E reciprocals[kRows];
    JRX_UNROLL
    for (int r = 0; r < kRows; ++r) {
      steps[r] = Tile::row(r);
      const int i = sources[r] = targets[r] = nearest_row<Tile>(r, this->extent());
      reciprocals[r] = reciprocal(this->matrix()(i)[i]);
    }
    if (problem.exchanges) undo_exchanges(sources);
    JRX_UNROLL
    for (int r = 0; r < kRows; ++r) {
      swap_if<int>(problem.triangles[0].transposed, sources[r], targets[r]);
    }

    JRX_NO_UNROLL
    for (int64_t first = 0; first < problem.count; first += this->parts * kTurn) {
      const int64_t side = first + this->part * kTurn + Tile::across() * kSides;
      const int count = static_cast<int>(smaller(problem.count - side, int64_t{kSides}));
      E x[kRows][kSides] = {};
      JRX_UNROLL
      for (int r = 0; r < kRows; ++r) load_sides(sources[r], side, count, x[r]);
      JRX_NO_UNROLL
      for (int t = 0; t < problem.triangle_count; ++t) {
        const Triangle given = triangle_of(problem, t);
        TileTriangle<Tile> triangle{given.lower, given.conjugated, {}};
        JRX_UNROLL
        for (int r = 0; r < kRows; ++r) {
          const E scale = select(given.conjugated, conjugate(reciprocals[r]), reciprocals[r]);
          triangle.reciprocals[r] = select(given.unit, E(1), scale);
        }
        const auto lane_of = [](int k) JRX_LAMBDA { return k & (Tile::kDown - 1); };
        sweep(tile, this->extent(), triangle, steps, lane_of, lds, x);
      }
      JRX_UNROLL
      for (int r = 0; r < kRows; ++r) {
        if (this->is_spare || !Tile::has_row(r, this->extent())) continue;
        store_solutions(targets[r], side, count, x[r]);
      }
    }
  }

 private:
  JRX_DEVICE void load_triangles(Tile& tile) const {
    const Triangle first = this->problem.triangles[0];
    const Triangle last = triangle_of(this->problem, this->problem.triangle_count - 1);
    const bool of_lower = select(first.lower, first.transposed, last.transposed);
    const bool of_upper = select(first.lower, last.transposed, first.transposed);
    this->load(tile, !of_lower || !of_upper);
    if (!of_lower && !of_upper) return;
    merge_transpose(tile, this->matrix(), this->extent(),
                    [=](E own, E other, bool is_lower) JRX_LAMBDA {
                      return select(select(is_lower, of_lower, of_upper), other, own);
                    });
  }

  // From the places of rows after the exchanges, to where they were before.
  JRX_DEVICE void undo_exchanges(int (&places)[kRows]) const {
    const int n = this->problem.n;
    const int32_t* const exchanges = this->problem.exchanges + this->index * n;
    JRX_NO_UNROLL
    for (int first = (n - 1) & -Tile::kDown; first >= 0; first -= Tile::kDown) {
      const int own = smaller(first + Tile::down(), n - 1), given = exchanges[own];
      const int valid = select(given >= 0 && given < n, given, own);
      JRX_NO_UNROLL
      for (int k = smaller(first + Tile::kDown, n) - 1; k >= first; --k) {
        const int other = shuffle<Tile::kDown>(valid, k - first);
        JRX_UNROLL
        for (int r = 0; r < kRows; ++r) {
          places[r] = select(places[r] == k, other, select(places[r] == other, k, places[r]));
        }
      }
    }
  }

  JRX_DEVICE void load_sides(int i, int64_t side, int count, E (&x)[kSides]) const {
    const Sides<const E> sides = this->sides();
    if (count == kSides && sides.side_pitch == 1) return load_vector(sides.at(i, side), x);
    JRX_UNROLL
    for (int c = 0; c < kSides; ++c) {
      if (c < count) x[c] = sides.at(i, side)[c * sides.side_pitch];
    }
  }

  JRX_DEVICE void store_solutions(int i, int64_t side, int count, const E (&x)[kSides]) const {
    const Sides<E> solutions = this->solutions();
    if (count == kSides && solutions.side_pitch == 1) return store_vector(x, solutions.at(i, side));
    JRX_UNROLL
    for (int c = 0; c < kSides; ++c) {
      if (c < count) solutions.at(i, side)[c * solutions.side_pitch] = x[c];
    }
  }
};

template <class Job>
__global__ void JRX_LAUNCH_BOUNDS(Job::kBlockThreads, 2) solve_tiles(SolveArguments arguments) {
  const Jobs& jobs = arguments.jobs;
  const int slot = Job::slot();
  const Jobs::Share share = jobs.share(arguments.block());
  const Jobs::Job own = jobs.job(share, slot);
  const Job job{{arguments.problem, share.first_matrix + own.matrix, own.part, jobs.each(),
                 slot >= share.count}};
  job.run(lds_as<typename Job::Lds[Job::kTeams]>()[slot]);
}

template <class Job>
Status launch_jobs(const SolveProblem& problem, int64_t each, const Limits& limits, void* stream) {
  const Jobs jobs(problem.batch, each, Job::kTeams);
  const Grid grid{jobs.blocks(), Job::kBlockThreads, Job::kTeams * sizeof(typename Job::Lds)};
  return launch_in_grids(solve_tiles<Job>, grid, limits, stream, SolveArguments{problem, jobs});
}

// Each job loads the matrix, so it had better take several turns. But the jobs of a matrix should
// span a line of memory in each row of the sides, and all together should fill the GPU.
template <class Tile>
int64_t substitution_jobs(const SolveProblem& problem, const Limits& limits) {
  constexpr int kMostTurns = 8, kLineBytes = 128, kThreadsToFillUnit = 2048;
  constexpr int kTurn = SubstitutionJob<Tile>::kTurn;
  const int64_t turns = divide_up(problem.count, kTurn);
  const int64_t to_span = kLineBytes / (kTurn * sizeof(typename Tile::Element));
  const int64_t to_fill =
      divide_up(int64_t{limits.compute_units} * kThreadsToFillUnit / Tile::kThreads, problem.batch);
  const int64_t turns_each = turns / std::max(to_span, to_fill);
  return divide_up(turns, std::clamp<int64_t>(turns_each, 1, kMostTurns));
}

// Two rows a thread, as far as so many lanes allow, and at most 128 registers.
template <class E, int n, int kDepth, int kMostDown, int kDown = std::min(n / 2, kMostDown),
          int kAcross = std::max<int>(n * n * sizeof(E) / kDown / 512, 1)>
using TileOfOrder = Tile<E, kDown, kAcross, n / kDown, n / kAcross / kDepth, kDepth>;

template <class E, int n = 2 * kMaxSolveRegisterOrder>
Status launch_first_fit(const SolveProblem& problem, const Limits& limits, void* stream) {
  if constexpr (n < kMaxGpuSolveOrder) {
    if (problem.n > n) return launch_first_fit<E, 2 * n>(problem, limits, stream);
  }
  using T = TileOfOrder<E, n, kPerVector<E>, 16>;  // as far as DPP reaches
  // In double precision, a panel of 16 bytes has too few multiply-adds to pay for its exchanges.
  constexpr bool kIsDeep = sizeof(RealOf<E>) == 8 && n >= 16;
  using Factored = std::conditional_t<kIsDeep, TileOfOrder<E, n, 2 * kPerVector<E>, 32>, T>;
  switch (problem.task) {
    case SolveTask::kCholesky:
      return launch_jobs<CholeskyJob<Factored>>(problem, 1, limits, stream);
    case SolveTask::kSubstitute:
      return launch_jobs<SubstitutionJob<T>>(problem, substitution_jobs<T>(problem, limits), limits,
                                             stream);
    default:
      return launch_jobs<LuJob<Factored>>(problem, 1, limits, stream);
  }
}

}  // namespace

Status launch_solve_tiles(const SolveProblem& problem, const Limits& limits, void* stream) {
  return visit_matrix_type(problem.dtype, [&](auto tag) {
    return launch_first_fit<typename decltype(tag)::Type>(problem, limits, stream);
  });
}

}  // namespace jrx::gpu
