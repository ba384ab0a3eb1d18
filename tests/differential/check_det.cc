// A batch repeats a few matrices in random order. The first copy of each is compared with the
// oracle. The others must equal it, since no matrix may affect another.
#include <algorithm>

#include "case.h"
#include "det_oracle.h"
#include "stack.h"

namespace jrx::differential {
namespace {

enum Output { kSign, kLogabsdet, kDet, kInverse, kOutputs };

constexpr const char* kOutputNames[] = {"sign", "logabsdet", "det", "inverse"};

DetProblem draw_problem(Case& trial) {
  Random& random = trial.random;
  DetProblem problem;
  problem.dtype = random.one_of({Dtype::kF32, Dtype::kF64, Dtype::kC64, Dtype::kC128});
  const int most_order = trial.most(12, 72, is_complex(problem.dtype) ? 200 : 330);
  problem.n =
      random.one_in(trial.most(2, 2, 8)) ? random.between(1, most_order) : random.size(most_order);

  const double most_batch = trial.most_work(1500, 2e4, 6e5) / (problem.n * problem.n + 16);
  problem.batch = random.one_in(trial.most(2, 2, 4)) ? random.size(most_batch)
                                                     : random.between(1, 1 + most_batch);
  if (random.one_in(100)) problem.batch = 0;
  problem.transposed = random.one_in(2);
  problem.cofactors = problem.n <= 72 && random.one_in(2);
  return problem;
}

// `det` alone has a kernel of its own at the smallest orders.
int draw_outputs(Random& random, int n) {
  return n <= 3 && random.one_in(3) ? 1 << kDet : random.between(1, (1 << kOutputs) - 1);
}

int64_t draw_divisor(Random& random, int64_t number) {
  int64_t parts = random.size(number);
  while (number % parts != 0) --parts;
  return number / parts;
}

class Batch {
 public:
  explicit Batch(Case& trial)
      : trial_(trial),
        problem_(draw_problem(trial)),
        parts_(is_complex(problem_.dtype) ? 2 : 1),
        format_(size_of(problem_.dtype) == 4 * parts_ ? kFloat32 : kFloat64),
        wanted_(draw_outputs(trial.random, problem_.n)),
        matrices_(format_, problem_.batch, problem_.n * problem_.n, parts_),
        results_{result(kSign), result(kLogabsdet), result(kDet), result(kInverse)} {
    problem_.transposed &= wants(kInverse);
    problem_.cofactors &= problem_.transposed;
    const bool is_formula = wanted_ == 1 << kDet && (problem_.n == 2 || problem_.n == 3);
    if (is_formula && problem_.batch > 0 && backend().processors == kCpu &&
        trial.random.one_in(2)) {
      problem_.interleaved = draw_divisor(trial.random, problem_.batch);
    }
    trial.describe(description());
    draw_matrices();
    matrices_.interleave(problem_.interleaved);
  }

  void run() {
    void** const slots[] = {&problem_.sign, &problem_.logabsdet, &problem_.det, &problem_.inverse};
    problem_.matrices = trial_.device->operand(matrices_);
    for (int output = 0; output < kOutputs; ++output) {
      if (wants(output)) *slots[output] = trial_.device->result(results_[output]);
    }
    trial_.device->run(problem_);
  }

  void check() const {
    for (int64_t item = 0; item < problem_.batch; ++item) {
      const Sample& sample = samples_[choices_[item]];
      try {
        item == sample.first ? check_against_oracle(sample) : check_copy(item, sample.first);
      } catch (const Failure& failure) {
        throw Failure{text("matrix %ld (%s): %s", item, sample.matrix.description.c_str(),
                           failure.message.c_str())};
      }
    }
  }

 private:
  struct Sample {
    Matrix matrix;
    int64_t first;  // its place in the batch
  };

  bool wants(int output) const { return wanted_ >> output & 1; }

  Stack result(Output output) const {
    return Stack(format_, wants(output) ? problem_.batch : 0,
                 output == kInverse ? problem_.n * problem_.n : 1,
                 output == kLogabsdet ? 1 : parts_);
  }

  std::string description() const {
    std::string outputs;
    for (int output = 0; output < kOutputs; ++output) {
      if (wants(output)) outputs += text(" %s", kOutputNames[output]);
    }
    return text("%s%s, n %d, batch %ld by %ld, outputs%s%s", parts_ == 2 ? "complex " : "",
                format_.name, problem_.n, problem_.batch, problem_.interleaved, outputs.c_str(),
                problem_.cofactors    ? " as cofactors"
                : problem_.transposed ? "_t"
                                      : "");
  }

  void draw_matrices() {
    Random& random = trial_.random;
    const size_t most_samples = problem_.n <= 12 ? 8 : problem_.n <= 72 ? 3 : 2;
    const bool plain = random.one_in(4);
    for (int64_t item = 0; item < problem_.batch; ++item) {
      const size_t choice = std::min<size_t>(random.below(most_samples), samples_.size());
      choices_.push_back(choice);
      if (choice < samples_.size()) {
        matrices_.copy(samples_[choice].first, item);
      } else {
        samples_.push_back({draw_matrix(random, format_, parts_ == 2, problem_.n, plain), item});
        matrices_.store(item, problem_.n, samples_.back().matrix);
      }
    }
  }

  std::vector<ExactComplex> inverse_at(int64_t item) const {
    std::vector<ExactComplex> entries;
    for (int i = 0, n = problem_.n; i < n; ++i) {
      for (int j = 0; j < n; ++j) {
        entries.push_back(results_[kInverse].at(item, problem_.transposed ? j * n + i : i * n + j));
      }
    }
    return entries;
  }

  void check_against_oracle(const Sample& sample) const {
    const DetOracle oracle(sample.matrix, format_, trial_.skips);
    if (wants(kSign)) oracle.check_sign(results_[kSign].at(sample.first));
    if (wants(kLogabsdet)) oracle.check_logabsdet(results_[kLogabsdet][sample.first]);
    if (wants(kDet)) oracle.check_det(results_[kDet].at(sample.first));
    if (!wants(kInverse)) return;
    const std::vector<ExactComplex> entries = inverse_at(sample.first);
    if (problem_.cofactors) return oracle.check_adjugate(entries);
    oracle.check_inverse(entries);
    oracle.check_residual(entries, problem_.transposed);
  }

  void check_copy(int64_t item, int64_t first) const {
    for (int output = 0; output < kOutputs; ++output) {
      if (!wants(output) || results_[output].are_equal(item, first)) continue;
      throw Failure{text("its %s differs from that of its copy, %ld", kOutputNames[output], first)};
    }
  }

  Case& trial_;
  DetProblem problem_;
  const int parts_;
  const Floats& format_;
  const int wanted_;  // a bit for each output
  Stack matrices_;
  Stack results_[kOutputs];
  std::vector<Sample> samples_;
  std::vector<int> choices_;  // of a sample, for each matrix
};

}  // namespace

void check_det(Case& trial) {
  Batch batch(trial);
  batch.run();
  batch.check();
}

}  // namespace jrx::differential
