// A batch repeats a few matrices in random order, each with its right-hand sides. The first copy of
// each goes to the oracle. The others differ from it in what is not read and in one spoiled side,
// and have other neighbours, so their results must equal its results.
#include <algorithm>
#include <numeric>

#include "case.h"
#include "solve_operands.h"
#include "solve_oracle.h"
#include "stack.h"

namespace jrx::differential {
namespace {

// A matrix's further sides repeat these.
constexpr int kMostDistinctSides = 8;

// Returns whether they are an LU's.
bool draw_triangles(Random& random, SolveProblem& problem) {
  enum { kOne, kCholesky, kLu };
  const int kind = random.one_of({kOne, kOne, kCholesky, kLu, kLu});
  const bool transposed = random.one_in(2), conjugated = random.one_in(2);
  auto& [first, second] = problem.triangles;
  problem.triangle_count = kind == kOne ? 1 : 2;
  if (kind == kOne) {
    first = {random.one_in(2), transposed, conjugated, random.one_in(3)};
  } else if (kind == kCholesky) {
    first = {true, transposed, conjugated, false};
    second = {false, !transposed, !conjugated, false};
  } else {
    first = {true, transposed, conjugated, !transposed};
    second = {false, transposed, conjugated, transposed};
  }
  return kind == kLu;
}

bool has_sides(SolveTask task) {
  return task == SolveTask::kSolve || task == SolveTask::kSubstitute;
}

SolveProblem draw_solve_problem(Case& trial) {
  Random& random = trial.random;
  SolveProblem problem;
  problem.task = random.one_of({SolveTask::kLu, SolveTask::kCholesky, SolveTask::kSolve,
                                SolveTask::kSubstitute, SolveTask::kSubstitute});
  problem.dtype = random.one_of({Dtype::kF32, Dtype::kF64, Dtype::kC64, Dtype::kC128});
  int most_order = trial.most(12, 72, is_complex(problem.dtype) ? 200 : 330);
  if (backend().processors == kGpu) most_order = std::min(most_order, kMaxGpuSolveOrder);
  const int n = problem.n =
      random.one_in(2) ? random.between(1, most_order) : random.size(most_order);

  const double elements = trial.most_work(3000, 3e4, 6e5);
  if (has_sides(problem.task)) {
    const double most_count = std::min(trial.most(40, 3000, 20000), elements / n);
    problem.count = random.one_in(4) ? 1 : random.size(random.one_in(3) ? n + 2 : most_count);
  }
  const double most_batch = elements / (n * (n + problem.count) + 16);
  problem.batch = random.one_in(2) ? random.size(most_batch) : random.between(1, 1 + most_batch);
  if (random.one_in(100)) problem.batch = 0;

  if (problem.task == SolveTask::kCholesky) {
    problem.hermitian =
        random.one_of({Hermitian::kFromLower, Hermitian::kFromUpper, Hermitian::kMean});
    problem.upper = random.one_in(2);
  }
  problem.by_rows = problem.task == SolveTask::kSubstitute && random.one_in(2);
  return problem;
}

std::string describe(const Triangle& t) {
  return text(", %s%s%s%s", t.unit ? "unit " : "", t.lower ? "lower" : "upper",
              t.transposed ? " transposed" : "", t.conjugated ? " conjugated" : "");
}

bool contains(const Triangle& t, int i, int k) { return i == k ? !t.unit : (i > k) == t.lower; }

Factor extract(const Triangle& t, const Dense& a) {
  const auto entry = [&](int i, int k) -> ExactComplex {
    if (!contains(t, i, k)) return i == k;
    const ExactComplex stored = t.transposed ? a(k, i) : a(i, k);
    return t.conjugated ? std::conj(stored) : stored;
  };
  return {t.lower ? Factor::kLower : Factor::kUpper, {a.rows, a.rows, entry}};
}

Dense extract(Hermitian hermitian, const Dense& a) {
  return {a.rows, a.rows, [&](int i, int j) -> ExactComplex {
            if (i == j) return a(i, i).real();
            const ExactComplex own = a(i, j), mirrored = std::conj(a(j, i));
            if (hermitian == Hermitian::kMean) return (own + mirrored) / Exact{2};
            return (i > j) == (hermitian == Hermitian::kFromLower) ? own : mirrored;
          }};
}

class SolveBatch {
 public:
  explicit SolveBatch(Case& trial)
      : trial_(trial),
        problem_(draw_solve_problem(trial)),
        has_exchanges_(is(SolveTask::kSubstitute) && draw_triangles(trial.random, problem_)),
        n_(problem_.n),
        count_(problem_.count),
        parts_(is_complex(problem_.dtype) ? 2 : 1),
        format_(size_of(problem_.dtype) == 4 * parts_ ? kFloat32 : kFloat64),
        operands_(trial.random, format_, parts_ == 2, n_),
        matrices_(format_, problem_.batch, n_ * n_, parts_),
        sides_(format_, problem_.batch, n_ * count_, parts_),
        results_(format_, problem_.batch, n_ * (count_ > 0 ? count_ : n_), parts_),
        pivots_(problem_.batch, n_),
        permutation_(problem_.batch, n_) {
    for (Stack* stack : {&matrices_, &sides_, &results_}) stack->alignment = format_.bytes;
    trial.describe(description());
    for (int64_t item = 0; item < problem_.batch; ++item) draw_item(item);
  }

  void run() {
    Device& device = *trial_.device;
    problem_.matrices = device.operand(matrices_);
    problem_.results = device.result(results_);
    if (count_ > 0) problem_.sides = device.operand(sides_);
    if (has_exchanges_) problem_.exchanges = static_cast<const int32_t*>(device.operand(pivots_));
    if (is(SolveTask::kLu)) {
      problem_.pivots = static_cast<int32_t*>(device.result(pivots_));
      problem_.permutation = static_cast<int32_t*>(device.result(permutation_));
    }
    device.run(problem_);
  }

  void check() const {
    for (int64_t item = 0; item < problem_.batch; ++item) {
      const Sample& sample = samples_[items_[item].sample];
      try {
        item == sample.first ? check_against_oracle(sample) : check_copy(item, sample.first);
      } catch (const Failure& failure) {
        throw Failure{text("matrix %ld (%s): %s", item, sample.drawn.description.c_str(),
                           failure.message.c_str())};
      }
    }
  }

 private:
  struct Sample {
    DrawnMatrix drawn;
    int64_t first;  // its place in the batch

    // The system as it is between the exchanges, and the stored row for each of its rows.
    System system = {};
    std::vector<int> side_rows = {}, solution_rows = {};
    Dense sides = {0, 0};
    std::vector<int> choices = {};  // of a column of `sides`, for each side
  };

  struct Item {
    size_t sample;
    int spoiled_side = -1;
  };

  bool is(SolveTask task) const { return problem_.task == task; }

  int element(int row, int side) const {
    return problem_.by_rows ? side * n_ + row : row * count_ + side;
  }

  std::string description() const {
    constexpr const char* kTasks[] = {"lu", "cholesky", "solve", "substitute"};
    constexpr const char* kSources[] = {"lower", "upper", "both"};
    std::string words = text("%s, %s%s, n %d, batch %ld", kTasks[int(problem_.task)],
                             parts_ == 2 ? "complex " : "", format_.name, n_, problem_.batch);
    if (is(SolveTask::kCholesky)) {
      words += text(", reads %s, writes %s", kSources[int(problem_.hermitian)],
                    kSources[problem_.upper]);
    }
    if (count_ > 0) words += text(", count %d%s", count_, problem_.by_rows ? " by rows" : "");
    for (int i = 0; i < problem_.triangle_count; ++i) words += describe(problem_.triangles[i]);
    return words + (has_exchanges_ ? ", exchanges" : "");
  }

  void draw_item(int64_t item) {
    Random& random = trial_.random;
    const size_t most_samples = n_ <= 12 ? 5 : n_ <= 72 ? 3 : 2;
    Item& own =
        items_.emplace_back(Item{std::min<size_t>(random.below(most_samples), samples_.size())});
    if (own.sample == samples_.size()) {
      draw_sample(item);
    } else {
      const int64_t first = samples_[own.sample].first;
      matrices_.copy(first, item);
      if (has_exchanges_) pivots_.store(item, pivots_.at(first));
      if (count_ > 0) sides_.copy(first, item);
      if (count_ > 0 && random.one_in(4)) {
        own.spoiled_side = random.below(count_);
        const int at = element(random.below(n_), own.spoiled_side);
        sides_.put(item, at, operands_.not_finite());
      }
    }
    fill_unread(item, random.one_of({NAN, NAN, INFINITY, 7.f}));
  }

  void draw_sample(int64_t item) {
    const bool is_mean = problem_.hermitian == Hermitian::kMean;
    Sample& sample =
        samples_.emplace_back(Sample{is(SolveTask::kCholesky)     ? operands_.hermitian(is_mean)
                                     : is(SolveTask::kSubstitute) ? operands_.triangles()
                                                                  : operands_.general(),
                                     item});
    const Dense& a = sample.drawn.matrix;
    matrices_.store(item, n_, a);
    if (is(SolveTask::kSolve)) sample.system.push_back({Factor::kFull, a});
    for (int i = 0; i < problem_.triangle_count; ++i) {
      sample.system.push_back(extract(problem_.triangles[i], a));
    }
    if (count_ > 0) draw_sides(sample);
  }

  void draw_sides(Sample& sample) {
    sample.side_rows.resize(n_);
    std::iota(sample.side_rows.begin(), sample.side_rows.end(), 0);
    sample.solution_rows = sample.side_rows;
    if (has_exchanges_) {
      const std::vector<int32_t> exchanges = operands_.exchanges();
      pivots_.store(sample.first, exchanges);
      (problem_.triangles[0].transposed ? sample.solution_rows : sample.side_rows) =
          permutation_of(exchanges);
    }
    const int distinct = std::min(count_, kMostDistinctSides);
    sample.sides = operands_.sides(sample.system, distinct);
    for (int side = 0; side < count_; ++side) {
      const int choice = side < distinct ? side : trial_.random.below(distinct);
      sample.choices.push_back(choice);
      for (int i = 0; i < n_; ++i) {
        sides_.put(sample.first, element(sample.side_rows[i], side), sample.sides(i, choice));
      }
    }
  }

  bool is_read(int i, int j) const {
    if (is(SolveTask::kCholesky) && problem_.hermitian != Hermitian::kMean) {
      return problem_.hermitian == Hermitian::kFromLower ? i >= j : i <= j;
    }
    const auto reads = [&](const Triangle& t) {
      return t.transposed ? contains(t, j, i) : contains(t, i, j);
    };
    return !is(SolveTask::kSubstitute) ||
           std::any_of(problem_.triangles, problem_.triangles + problem_.triangle_count, reads);
  }

  void fill_unread(int64_t item, Exact junk) {
    for (int i = 0; i < n_; ++i) {
      for (int j = 0; j < n_; ++j) {
        if (!is_read(i, j)) matrices_.put(item, i * n_ + j, {junk, junk});
      }
      const int diagonal = i * n_ + i;
      if (is(SolveTask::kCholesky)) {
        matrices_.put(item, diagonal, {matrices_.at(item, diagonal).real(), junk});
      }
    }
  }

  bool are_equal_solutions(int64_t item, int side, int64_t other, int other_side) const {
    for (int i = 0; i < n_; ++i) {
      if (!results_.are_equal(item, element(i, side), other, element(i, other_side))) return false;
    }
    return true;
  }

  void check_against_oracle(const Sample& sample) const {
    const SolveOracle oracle(format_, parts_ == 2, n_, trial_.skips);
    if (count_ > 0) return check_solutions(oracle, sample);
    const int64_t item = sample.first;
    const Dense& a = sample.drawn.matrix;
    const Dense factors(n_, n_, [&](int i, int j) { return results_.at(item, i * n_ + j); });
    if (is(SolveTask::kLu)) {
      oracle.check_lu(a, sample.drawn.has_exact_pivots, {factors, pivots_.at(item)},
                      permutation_.at(item));
    } else {
      oracle.check_cholesky(extract(problem_.hermitian, a),
                            problem_.upper ? adjoint(factors) : factors);
    }
  }

  // Equal sides may be rounded in different ways, so each solution that is new is judged.
  void check_solutions(const SolveOracle& oracle, const Sample& sample) const {
    std::vector<int> judged, choices;
    for (int side = 0; side < count_; ++side) {
      const auto is_same = [&](int other) {
        return sample.choices[side] == sample.choices[other] &&
               are_equal_solutions(sample.first, side, sample.first, other);
      };
      if (std::any_of(judged.begin(), judged.end(), is_same)) continue;
      judged.push_back(side);
      choices.push_back(sample.choices[side]);
    }
    const Dense solutions(n_, judged.size(), [&](int i, int j) {
      return results_.at(sample.first, element(sample.solution_rows[i], judged[j]));
    });
    oracle.check_solutions(sample.system, columns_of(sample.sides, choices), solutions);
  }

  void check_copy(int64_t item, int64_t first) const {
    const int spoiled = items_[item].spoiled_side;
    bool is_equal = spoiled >= 0 || results_.are_equal(item, first);
    for (int side = 0; spoiled >= 0 && side < count_; ++side) {
      is_equal &= side == spoiled || are_equal_solutions(item, side, first, side);
    }
    if (is(SolveTask::kLu)) {
      is_equal &= pivots_.at(item) == pivots_.at(first);
      is_equal &= permutation_.at(item) == permutation_.at(first);
    }
    if (!is_equal) throw Failure{text("its results differ from those of its copy, %ld", first)};
  }

  Case& trial_;
  SolveProblem problem_;
  const bool has_exchanges_;
  const int n_, count_, parts_;
  const Floats& format_;
  SolveOperands operands_;
  Stack matrices_, sides_, results_;
  IndexStack pivots_, permutation_;  // the pivots are an LU's result, or a substitution's operand
  std::vector<Sample> samples_;
  std::vector<Item> items_;
};

}  // namespace

void check_solve(Case& trial) {
  SolveBatch batch(trial);
  batch.run();
  batch.check();
}

}  // namespace jrx::differential
