// As for the determinants, a batch repeats a few matrices. The first copy of each is compared with
// an elimination in long double, and the others must equal it.
#include <algorithm>
#include <numeric>

#include "case.h"
#include "stack.h"

namespace jrx::differential {
namespace {

using Entries = std::vector<ExactComplex>;

// By complete pivoting.
ExactComplex exact_pfaffian(Entries a, int n) {
  std::vector<int> left(n);
  std::iota(left.begin(), left.end(), 0);
  const auto at = [&](int i, int j) -> ExactComplex& { return a[left[i] * n + left[j]]; };
  ExactComplex product = 1;
  for (int k = 0; k < n; k += 2) {
    int row = k, column = k + 1;
    for (int i = k; i < n; ++i) {
      for (int j = i + 1; j < n; ++j) {
        if (norm(at(i, j)) > norm(at(row, column))) row = i, column = j;
      }
    }
    std::swap(left[k], left[row]);
    std::swap(left[k + 1], left[column]);
    const ExactComplex pivot = at(k, k + 1);
    if (pivot == Exact(0)) return 0;
    product *= (row == k) == (column == k + 1) ? pivot : -pivot;
    for (int i = k + 2; i < n; ++i) {
      const ExactComplex first = at(k, i) / pivot, second = at(k + 1, i) / pivot;
      for (int j = k + 2; j < n; ++j) at(i, j) += second * at(k, j) - first * at(k + 1, j);
    }
  }
  return product;
}

// By Gauss-Jordan elimination, which knows nothing of the symmetry.
Entries exact_inverse(Entries a, int n) {
  Entries x(n * n);
  for (int i = 0; i < n; ++i) x[i * n + i] = 1;
  for (int k = 0; k < n; ++k) {
    int row = k;
    for (int i = k; i < n; ++i) row = norm(a[i * n + k]) > norm(a[row * n + k]) ? i : row;
    const ExactComplex reciprocal = Exact(1) / a[row * n + k];
    for (Entries* m : {&a, &x}) {
      for (int j = 0; j < n; ++j) {
        std::swap((*m)[k * n + j], (*m)[row * n + j]);
        (*m)[k * n + j] *= reciprocal;
      }
    }
    for (int i = 0; i < n; ++i) {
      const ExactComplex multiple = a[i * n + k];
      for (int j = 0; j < n && i != k; ++j) {
        a[i * n + j] -= multiple * a[k * n + j];
        x[i * n + j] -= multiple * x[k * n + j];
      }
    }
  }
  return x;
}

Exact frobenius(const Entries& a) {
  Exact sum = 0;
  for (const ExactComplex& x : a) sum += norm(x);
  return std::sqrt(sum);
}

// Entry (i, j) is entries(i, j) * scales[i] * scales[j], but for its defect.
struct SkewSample {
  enum Defect { kNone, kLineOfZeros, kNotFinite };

  Entries entries;
  std::vector<Exact> scales;
  Defect defect;
  int line;       // that has the defect
  int64_t first;  // its place in the batch
};

class PfaffianBatch {
 public:
  explicit PfaffianBatch(Case& trial)
      : trial_(trial),
        problem_(draw_call(trial)),
        n_(problem_.n),
        parts_(is_complex(problem_.dtype) ? 2 : 1),
        format_(size_of(problem_.dtype) == 4 * parts_ ? kFloat32 : kFloat64),
        wanted_(trial.random.between(1, 15)),
        matrices_(format_, problem_.batch, n_ * n_, parts_),
        results_{result(kSign), result(kLog), result(kValue), result(kMatrix)} {
    problem_.transposed &= wants(kMatrix);
    problem_.cofactors &= problem_.transposed;
    trial.describe(
        text("%s%s, n %d, batch %ld, outputs %d, gradient %d, cofactors %d, skew part %d",
             parts_ == 2 ? "complex " : "", format_.name, n_, problem_.batch, wanted_,
             problem_.transposed, problem_.cofactors, problem_.skew_symmetrize));
    for (int64_t item = 0; item < problem_.batch; ++item) {
      const size_t choice = trial.random.below(n_ <= 12 ? 8 : n_ <= 72 ? 3 : 1);
      choices_.push_back(std::min(choice, samples_.size()));
      choice < samples_.size() ? matrices_.copy(samples_[choice].first, item) : add_sample(item);
    }
  }

  void run() {
    void** const slots[] = {&problem_.sign, &problem_.logabsdet, &problem_.det, &problem_.inverse};
    problem_.matrices = trial_.device->operand(matrices_);
    for (int output = 0; output <= kMatrix; ++output) {
      if (wants(output)) *slots[output] = trial_.device->result(results_[output]);
    }
    trial_.device->run(problem_);
  }

  void check() const {
    for (int64_t item = 0; item < problem_.batch; ++item) {
      const SkewSample& sample = samples_[choices_[item]];
      if (item == sample.first) check_sample(sample);
      for (int output = 0; output <= kMatrix; ++output) {
        if (!wants(output) || results_[output].are_equal(item, sample.first)) continue;
        throw Failure{text("output %d of matrix %ld differs from its copy's", output, item)};
      }
    }
  }

 private:
  enum Result { kSign, kLog, kValue, kMatrix };

  static PfaffianProblem draw_call(Case& trial) {
    Random& random = trial.random;
    PfaffianProblem problem;
    problem.dtype = random.one_of({Dtype::kF32, Dtype::kF64, Dtype::kC64, Dtype::kC128});
    int most_order = trial.most(14, 72, is_complex(problem.dtype) ? 150 : 300);
    if (backend().processors == kGpu) most_order = std::min(most_order, kMaxGpuPfaffianOrder);
    problem.n = 2 * random.between(1, most_order / 2);
    const double most_batch = trial.most_work(3000, 2e4, 6e5) / (problem.n * problem.n + 16);
    problem.batch = random.one_in(100) ? 0 : random.size(most_batch);
    problem.transposed = !random.one_in(3);
    problem.cofactors = random.one_in(2);
    problem.skew_symmetrize = random.one_in(2);
    return problem;
  }

  bool wants(int output) const { return wanted_ >> output & 1; }

  Stack result(Result output) const {
    return Stack(format_, wants(output) ? problem_.batch : 0, output == kMatrix ? n_ * n_ : 1,
                 output == kLog ? 1 : parts_);
  }

  // Dense and perhaps scaled, or sparse, or with ties for the pivot. What is not read is NaN.
  void add_sample(int64_t item) {
    Random& random = trial_.random;
    const bool is_sparse = random.one_in(5), has_ties = random.one_in(5);
    const int least = (format_.min_exponent() - 8) / 2, most = format_.max_exponent / 2;
    const int low = random.between(least, most), high = random.between(low, most);
    const bool is_scaled = !is_sparse && !has_ties && random.one_in(2);
    const auto defect = SkewSample::Defect(random.one_in(4) ? random.between(1, 2) : 0);
    SkewSample sample{Entries(n_ * n_), {}, defect, int(random.below(n_)), item};
    for (int i = 0; i < n_; ++i) {
      sample.scales.push_back(power_of_two(is_scaled ? random.between(low, high) : 0));
    }
    const Exact nan = __builtin_nanl(""), broken = random.one_of({nan, __builtin_infl()});
    for (int j = 0; j < n_; ++j) {
      matrices_.put(item, j * n_ + j, nan);
      for (int i = 0; i < j; ++i) {
        const Exact scale = sample.scales[i] * sample.scales[j];
        const auto draw = [&] {
          return format_.round(scale * (has_ties ? random.between(-1, 1) : random.real(-2, 2)));
        };
        ExactComplex x{draw(), parts_ == 2 ? draw() : 0};
        if (is_sparse && j != (i ^ 1) && !random.one_in(n_ / 2)) x = 0;
        sample.entries[j * n_ + i] = -(sample.entries[i * n_ + j] = x / scale);
        const bool is_in_line = i == sample.line || j == sample.line;
        if (is_in_line && defect != sample.kNone) x = defect == sample.kNotFinite ? broken : 0;
        matrices_.put(item, i * n_ + j, x);
        matrices_.put(item, j * n_ + i, problem_.skew_symmetrize ? -x : nan);
      }
    }
    samples_.push_back(std::move(sample));
  }

  void expect(const SkewSample& sample, Result output, int element, ExactComplex exact,
              Exact bound) const {
    if (!wants(output)) return;
    const ExactComplex found = results_[output].at(sample.first, element);
    if (output >= kValue) bound += power_of_two(format_.min_exponent());  // which may be flushed
    const bool is_nan = std::isnan(exact.real());
    if (is_nan ? std::isnan(found.real())
               : format_.agrees(found.real(), exact.real(), bound) &&
                     format_.agrees(found.imag(), exact.imag(), bound)) {
      return;
    }
    throw Failure{text("matrix %ld, defect %d: output %d has %Lg%+Lgi at %d, not %Lg%+Lgi +- %Lg",
                       sample.first, sample.defect, output, found.real(), found.imag(), element,
                       exact.real(), exact.imag(), bound)};
  }

  void check_sample(const SkewSample& sample) const {
    const Exact nan = __builtin_nanl("");
    if (sample.defect == sample.kNotFinite) {
      for (Result output : {kSign, kLog, kValue}) expect(sample, output, 0, nan, 0);
      if (!problem_.cofactors) expect(sample, kMatrix, 1, nan, 0);
      return;
    }
    const bool is_singular = sample.defect == sample.kLineOfZeros;
    if (is_singular) {
      for (Result output : {kSign, kValue}) expect(sample, output, 0, 0, 0);
      expect(sample, kLog, 0, -__builtin_infl(), 0);
    }

    const ExactComplex unscaled = exact_pfaffian(sample.entries, n_);
    const Entries inverse = exact_inverse(sample.entries, n_);
    const Exact condition = frobenius(sample.entries) * frobenius(inverse);
    const Exact error = 8 * (2 + std::sqrt(Exact(n_))) * format_.roundoff() * condition;
    if (!(error < 0.25)) return void(++trial_.skips["a Pfaffian: too ill-conditioned"]);

    // The product of the scales may leave even a long double's range.
    int exponent = 0;
    for (Exact scale : sample.scales) exponent += std::ilogb(scale);
    const Exact log = std::log(abs(unscaled)) + exponent * std::log(Exact(2));
    const ExactComplex value = unscaled * power_of_two(std::clamp(exponent, -8000, 8000));
    if (!is_singular) {
      expect(sample, kSign, 0, unscaled / abs(unscaled), parts_ == 2 ? error : 0);
      expect(sample, kLog, 0, log, error + 4 * format_.roundoff() * std::abs(log));
      expect(sample, kValue, 0, value, error * abs(value));
    }

    Exact largest = 0;
    for (const ExactComplex& x : inverse) largest = std::max(largest, abs(x));
    const ExactComplex factor =
        (problem_.cofactors ? value : 1) * Exact(problem_.transposed ? -0.5 : 1);
    for (int at = 0; at < n_ * n_; ++at) {
      const int i = at / n_, j = at % n_;
      const ExactComplex scale = factor / (sample.scales[i] * sample.scales[j]);
      const bool survives = problem_.cofactors && (i == sample.line || j == sample.line);
      if (i == j || (is_singular && !survives)) {
        expect(sample, kMatrix, at, i == j || problem_.transposed ? 0 : nan, 0);
      } else {
        expect(sample, kMatrix, at, inverse[at] * scale, 2 * error * largest * abs(scale));
      }
    }
  }

  Case& trial_;
  PfaffianProblem problem_;
  const int n_, parts_;
  const Floats& format_;
  const int wanted_;  // a bit for each result
  Stack matrices_;
  Stack results_[kMatrix + 1];
  std::vector<SkewSample> samples_;
  std::vector<size_t> choices_;  // of a sample, for each matrix
};

}  // namespace

void check_pfaffian(Case& trial) {
  PfaffianBatch batch(trial);
  batch.run();
  batch.check();
}

}  // namespace jrx::differential
