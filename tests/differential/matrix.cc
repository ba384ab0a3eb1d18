#include "matrix.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "failure.h"

namespace jrx::differential {
namespace {

using Defect = Matrix::Defect;

// Each step returns what it has done, in words. No part of an unscaled entry exceeds 1.5.
class Builder {
 public:
  Builder(Matrix& matrix, const Floats& format, Random& random)
      : a_(matrix), n_(matrix.n), format_(format), random_(random) {}

  const char* fill() {
    switch (random_.below(14)) {
      case 0:  // which tie for the pivot
        fill_with([&](int, int) { return number([&] { return random_.between(-3, 3) / 2.0; }); });
        return "halves";
      case 1:
        fill_round_diagonal([&](int, int) { return random_.one_in(n_ / 2 + 2) ? 0.5 : 0; });
        shuffle_rows();
        return "sparse";
      case 2:
        fill_round_diagonal([&, upper = random_.one_in(2)](int i, int j) {
          return (i < j) == upper ? 1 / std::sqrt(n_) : 0;
        });
        return "triangular";
      case 3:
        fill_with([&](int, int) { return uniform(1); });
        blend_last_row(power_of_two(-random_.between(1, format_.precision)));
        return "nearly singular";
      case 4:
        fill_round_diagonal([&](int, int) { return 0.5 / std::sqrt(n_); });
        shuffle_rows();
        return "well-conditioned";
      case 5: {
        const Exact width = random_.real(1, 8) / n_, jitter = small();
        fill_turned([&](int i, int j) {
          return (std::exp(-std::pow((i - j) * width, 2) / 2) + (i == j) * jitter) / 2;
        });
        return "kernel";
      }
      case 6:
        fill_turned([&, shift = random_.real(1, 2)](int i, int j) { return 1 / (i + j + shift); });
        return "Hilbert";
      case 7: {
        const Exact shift = random_.real(0.25, 0.75);
        fill_turned([&](int i, int j) { return std::pow(2 * (i + shift) / n_ - 1, j); });
        return "Vandermonde";
      }
      case 8:
        fill_normal_equations();
        return "normal equations";
      case 9:
        fill_round_diagonal([&](int i, int j) { return std::abs(i - j) == 1 ? 0.4 : 0; });
        grade();
        return "tridiagonal, graded both ways";
      default:
        fill_with([&](int, int) { return uniform(1); });
        return "dense";
    }
  }

  std::string scale() {
    if (is_graded_ || random_.one_in(4)) return "";
    is_scaled_ = true;
    const bool by_rows = random_.one_in(2);
    const auto [low, high] = draw_exponents();
    for (Exact& factor : by_rows ? a_.rows : a_.columns) {
      factor = power_of_two(random_.between(low, high));
    }
    return text(", %s times 2^%d to 2^%d", by_rows ? "rows" : "columns", low, high);
  }

  void round() {
    for (int i = 0; i < n_; ++i) {
      for (int j = 0; j < n_; ++j) {
        const ExactComplex entry = a_(i, j);
        const ExactComplex rounded(format_.round(entry.real()), format_.round(entry.imag()));
        a_.unscaled(i, j) = rounded / (a_.rows[i] * a_.columns[j]);
      }
    }
  }

  const char* spoil() {
    const int line = random_.below(n_), other = random_.below(n_);
    const int kind = random_.below(20);
    if (kind > 3) return "";
    if (kind == 0) {
      const Exact special = random_.one_of({INFINITY, -INFINITY, NAN});
      const bool is_pivot = !is_scaled_ && !is_graded_ && random_.one_in(2);
      ExactComplex& entry = is_pivot ? a_.unscaled(0, 0) : a_.unscaled(line, other);
      a_.is_complex&& random_.one_in(2) ? entry.imag(special) : entry.real(special);
      a_.defect = std::isnan(special) ? Defect::kNaN
                  : is_pivot          ? Defect::kInfinitePivot
                                      : Defect::kInfinite;
      return ", an entry not finite";
    }
    a_.defect = Defect::kSingular;
    if (kind == 1 && line != other) {
      std::copy_n(&a_.unscaled(other, 0), n_, &a_.unscaled(line, 0));
      a_.rows[line] = a_.rows[other];
      return ", two equal rows";
    }
    for (int i = 0; i < n_; ++i) (kind == 2 ? a_.unscaled(line, i) : a_.unscaled(i, line)) = 0;
    return kind == 2 ? ", a row of zeros" : ", a column of zeros";
  }

 private:
  template <class Draw>
  ExactComplex number(const Draw& draw) {
    return {Exact{draw()}, a_.is_complex ? draw() : 0};
  }

  ExactComplex uniform(double size) {
    return size == 0 ? 0 : number([&] { return random_.real(-size, size); });
  }

  template <class Entry>
  void fill_with(const Entry& entry) {
    for (int i = 0; i < n_; ++i) {
      for (int j = 0; j < n_; ++j) a_.unscaled(i, j) = entry(i, j);
    }
  }

  // The diagonal is large, and size(i, j) bounds the other entries.
  template <class Size>
  void fill_round_diagonal(const Size& size) {
    const auto large = [&] {
      const double x = random_.real(-0.5, 0.5);
      return x + std::copysign(1, x);
    };
    fill_with([&](int i, int j) { return i == j ? number(large) : uniform(size(i, j)); });
  }

  // The inverse of a condition number, up to the edge of singularity.
  Exact small() { return power_of_two(-random_.between(2, format_.precision)); }

  // A real matrix, whose rows and columns get phases if the type is complex.
  template <class Entry>
  void fill_turned(const Entry& entry) {
    const Exact turn = a_.is_complex ? random_.real(0, 3) : 0;
    fill_with(
        [&](int i, int j) { return std::polar<Exact>(1, turn * (i - j)) * Exact{entry(i, j)}; });
  }

  // Of features that are nearly all the same one.
  void fill_normal_equations() {
    const int samples = n_ + 2;
    const Exact own = std::sqrt(small());
    std::vector<Exact> features(n_ * samples);
    for (int s = 0; s < samples; ++s) {
      const Exact common = random_.real(-0.5, 0.5);
      for (int i = 0; i < n_; ++i) features[i * samples + s] = common + own * random_.real(-1, 1);
    }
    fill_turned([&](int i, int j) {
      const Exact* const x = &features[i * samples];
      return std::inner_product(x, x + samples, &features[j * samples], Exact{0}) / samples;
    });
  }

  // No one scale makes such a matrix well-conditioned, so the oracle takes it as it stands.
  void grade() {
    const int most = random_.between(1, format_.precision);
    for (int i = 0; i < n_; ++i) {
      const Exact factor = power_of_two(-random_.between(0, most));
      for (int j = 0; j < n_; ++j) a_.unscaled(i, j) *= factor, a_.unscaled(j, i) *= factor;
    }
    is_graded_ = true;
  }

  void shuffle_rows() {
    for (int i = 1; i < n_; ++i) {
      const int other = random_.between(0, i);
      for (int j = 0; j < n_; ++j) std::swap(a_.unscaled(i, j), a_.unscaled(other, j));
    }
  }

  // Leaves the last row only this share of its difference from the first.
  void blend_last_row(Exact share) {
    for (int j = 0; j < n_; ++j) {
      a_.unscaled(n_ - 1, j) = a_.unscaled(n_ - 1, j) * share + a_.unscaled(0, j) * (1 - share);
    }
  }

  std::pair<int, int> draw_exponents() {
    const int least = format_.subnormal_exponent(), most = format_.max_exponent;
    const int safe = (most + 1) / 4;  // up to here a kernel factors a matrix as it is
    const int spread = random_.size(16) - 1;
    switch (random_.below(7)) {
      case 0:
        return {least, most};
      case 1:
        return {most - spread, most};
      case 2:
        return {format_.min_exponent() - spread - 4, format_.min_exponent()};
      case 3:
        return {safe - 4 - spread, safe - 4 + spread / 2};
      case 4:
        return {-safe - spread / 2, -safe + spread};
      case 5:
        return {2 - safe, safe - 8};
      default:
        return {-spread, spread};
    }
  }

  Matrix& a_;
  const int n_;
  const Floats& format_;
  Random& random_;
  bool is_scaled_ = false, is_graded_ = false;
};

}  // namespace

Matrix draw_matrix(Random& random, const Floats& format, bool is_complex, int n, bool plain) {
  const std::vector<Exact> ones(n, 1);
  Matrix matrix{n, is_complex, std::vector<ExactComplex>(n * n), ones, ones};
  Builder builder(matrix, format, random);
  matrix.description = builder.fill();
  if (!plain) matrix.description += builder.scale();
  builder.round();
  if (!plain) matrix.description += builder.spoil();
  return matrix;
}

}  // namespace jrx::differential
