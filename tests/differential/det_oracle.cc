#include "det_oracle.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "failure.h"

namespace jrx::differential {
namespace {

using Defect = Matrix::Defect;

// By docs/accuracy.md, rows whose sizes differ by this factor are left as they are.
constexpr int kRowSpread = 8;

// In roundoffs of the matrix's norm times the solution's. LAPACK's tests allow 30 n.
constexpr int kResidual = 8;

// Inverts in place, and returns the determinant. If that is zero, it stops short.
template <class Number>
Number invert(std::vector<Number>& entries, int n) {
  const auto row = [&](int i) { return &entries[i * n]; };
  std::vector<int> sources(n);
  Number det = 1;
  for (int k = 0; k < n; ++k) {
    int& source = sources[k] = k;
    for (int i = k + 1; i < n; ++i) {
      if (std::norm(row(i)[k]) > std::norm(row(source)[k])) source = i;
    }
    if (source != k) std::swap_ranges(row(k), row(k) + n, row(source));
    const Number pivot = std::exchange(row(k)[k], 1);
    det *= source == k ? pivot : -pivot;
    if (pivot == Exact{0}) return 0;

    const Number reciprocal = Exact{1} / pivot;
    for (int j = 0; j < n; ++j) row(k)[j] *= reciprocal;
    for (int i = 0; i < n; ++i) {
      if (i == k || row(i)[k] == Exact{0}) continue;
      const Number multiple = std::exchange(row(i)[k], 0);
      for (int j = 0; j < n; ++j) row(i)[j] -= multiple * row(k)[j];
    }
  }
  for (int k = n - 1; k >= 0; --k) {
    for (int i = 0; i < n; ++i) std::swap(row(i)[k], row(i)[sources[k]]);
  }
  return det;
}

// A quarter of the work.
Exact invert_real_parts(std::vector<ExactComplex>& entries, int n) {
  std::vector<Exact> reals;
  for (const ExactComplex& entry : entries) reals.push_back(entry.real());
  const Exact det = invert(reals, n);
  entries.assign(reals.begin(), reals.end());
  return det;
}

constexpr int kMaxOrderOfMinors = 7;

// Of the matrix without its scale.
ExactComplex cofactor(const Matrix& matrix, int row, int column) {
  std::vector<ExactComplex> minor;
  for (int at = 0, n = matrix.n; at < n * n; ++at) {
    if (at / n != row && at % n != column) minor.push_back(matrix.entries[at]);
  }
  return invert(minor, matrix.n - 1) * Exact((row + column) % 2 ? -1 : 1);
}

Exact frobenius_norm(const std::vector<ExactComplex>& entries) {
  Exact squares = 0;
  for (const ExactComplex& entry : entries) squares += std::norm(entry);
  return std::sqrt(squares);
}

Exact largest_modulus(const std::vector<ExactComplex>& entries) {
  Exact largest = 0;
  for (const ExactComplex& entry : entries) largest = std::max(largest, std::norm(entry));
  return std::sqrt(largest);
}

// The same matrix, with the scale taken out of its columns first and then out of its rows.
Matrix read_by_columns(const Matrix& matrix) {
  Matrix other = matrix;
  const int n = matrix.n;
  const auto size = [&](int i, int j) {
    return std::max(std::abs(matrix(i, j).real()), std::abs(matrix(i, j).imag()));
  };
  other.rows = other.columns = std::vector<Exact>(n);
  for (int i = 0; i < n; ++i) {
    for (int j = 0; j < n; ++j) other.columns[j] = std::max(other.columns[j], size(i, j));
  }
  for (int i = 0; i < n; ++i) {
    Exact& row = other.rows[i];
    for (int j = 0; j < n; ++j) row = std::max(row, size(i, j) / other.columns[j]);
    for (int j = 0; j < n; ++j) other.unscaled(i, j) = matrix(i, j) / (row * other.columns[j]);
  }
  return other;
}

// What the unscaled matrix's inverse is multiplied by, at one of its entries.
Exact inverse_scale(const Matrix& matrix, int at) {
  return 1 / (matrix.columns[at / matrix.n] * matrix.rows[at % matrix.n]);
}

// For each entry of the inverse, the size that its error is relative to.
//
// [[1, 2^30], [1, 1]] is well-conditioned once its rows are scaled, and also once its columns are.
// A kernel cannot know which was meant, so where both readings are good, either will do.
std::vector<Exact> inverse_sizes(const Matrix& matrix, const std::vector<ExactComplex>& inverse) {
  const Matrix other = read_by_columns(matrix);
  std::vector<ExactComplex> other_inverse = inverse;
  for (size_t at = 0; at < inverse.size(); ++at) {
    other_inverse[at] *= inverse_scale(matrix, at) / inverse_scale(other, at);
  }
  const Exact worse = frobenius_norm(other.entries) * frobenius_norm(other_inverse) /
                      (frobenius_norm(matrix.entries) * frobenius_norm(inverse));
  const Exact size = largest_modulus(inverse);
  const Exact other_size = worse <= kRowSpread ? worse * largest_modulus(other_inverse) : 0;
  std::vector<Exact> sizes(inverse.size());
  for (size_t at = 0; at < sizes.size(); ++at) {
    sizes[at] = std::max(size * inverse_scale(matrix, at), other_size * inverse_scale(other, at));
  }
  return sizes;
}

bool is_finite(ExactComplex z) { return std::isfinite(z.real()) && std::isfinite(z.imag()); }

}  // namespace

DetOracle::DetOracle(const Matrix& matrix, const Floats& format, Skips& skips)
    : matrix_(matrix), format_(format), skips_(skips) {
  const int n = matrix.n;
  for (int i = 0; i < n; ++i) exponent_ += std::ilogb(matrix.rows[i] * matrix.columns[i]);
  if (matrix.defect == Defect::kNaN) det_ = {NAN, matrix.is_complex ? NAN : 0};
  if (matrix.defect != Defect::kNone && matrix.defect != Defect::kInfinitePivot) return;

  // In the limit, an infinite pivot cuts its row and its column off from the rest.
  std::vector<ExactComplex> entries = matrix.entries;
  if (matrix.defect == Defect::kInfinitePivot) {
    const auto direction = [](Exact x) { return std::isinf(x) ? std::copysign(Exact{1}, x) : 0; };
    entries[0] = {direction(entries[0].real()), direction(entries[0].imag())};
    for (int i = 1; i < n; ++i) entries[i] = entries[i * n] = 0;
  }
  inverse_ = entries;
  det_ = matrix.is_complex ? invert(inverse_, n) : invert_real_parts(inverse_, n);
  // An error E in A changes log det A by trace(inverse(A) E), which the product of their Frobenius
  // norms bounds.
  const Exact condition = frobenius_norm(entries) * frobenius_norm(inverse_);
  error_ = det_ == Exact{0} ? INFINITY : backward_error() * condition;
}

void DetOracle::skip(const char* name, const char* reason) const {
  ++skips_[text("%s, as %s", name, reason)];
}

bool DetOracle::is_hopeless(const char* name) const {
  if (error_ < 0.25) return false;
  skip(name, "no digit need be right");
  return true;
}

// Elimination is exact for A + E, where |E| is about 2 + sqrt(n) roundoffs of |A|, or that times
// the spread of the rows.
Exact DetOracle::backward_error() const {
  return kRowSpread * (2 + std::sqrt(matrix_.n)) * format_.roundoff();
}

void DetOracle::expect(const char* name, ExactComplex found, ExactComplex exact,
                       Exact bound) const {
  if (format_.agrees(found.real(), exact.real(), bound) &&
      format_.agrees(found.imag(), exact.imag(), bound)) {
    return;
  }
  throw Failure{text("%s is %.17Lg%+.17Lgi, not within %.2Lg of %.17Lg%+.17Lgi", name, found.real(),
                     found.imag(), bound, exact.real(), exact.imag())};
}

void DetOracle::check_sign(ExactComplex found) const {
  if (matrix_.defect == Defect::kInfinite) return skip("sign", "an infinity may give NaN");
  if (inverse_.empty()) return expect("sign", found, det_, 0);
  const bool may_be_nan = matrix_.defect == Defect::kInfinitePivot && !is_finite(found);
  if (!may_be_nan && found != Exact{0} &&
      !(std::abs(std::abs(found) - 1) <= 4 * format_.roundoff())) {
    throw Failure{text("the sign's modulus is %.17Lg", std::abs(found))};
  }
  if (is_hopeless("sign")) return;
  expect("sign", found, det_ / std::abs(det_), matrix_.is_complex ? error_ : 0);
}

void DetOracle::check_logabsdet(Exact found) const {
  if (matrix_.defect == Defect::kInfinite) {
    if (!std::isnan(found)) expect("logabsdet", found, INFINITY, 0);
    return;
  }
  if (is_hopeless("logabsdet")) return;
  if (matrix_.defect == Defect::kInfinitePivot) return expect("logabsdet", found, INFINITY, 0);
  const Exact exact = std::log(std::abs(det_)) + exponent_ * std::log(Exact{2});
  expect("logabsdet", found, exact, error_ + 2 * format_.roundoff() * std::abs(exact));
}

void DetOracle::check_det(ExactComplex found) const {
  if (matrix_.defect == Defect::kInfinite || matrix_.defect == Defect::kInfinitePivot) {
    if (is_finite(found)) throw Failure{"det is finite"};
    return;
  }
  if (is_hopeless("det")) return;
  // Past every format's range, and within that of long double.
  const ExactComplex exact = det_ * power_of_two(std::clamp(exponent_, -8000, 8000));
  expect("det", found, exact, error_ * std::abs(exact));
}

void DetOracle::check_inverse(const std::vector<ExactComplex>& found) const {
  if (matrix_.defect == Defect::kNaN) {
    for (const ExactComplex& entry : found) expect("an entry of the inverse", entry, det_, 0);
  } else if (matrix_.defect == Defect::kSingular) {
    if (std::all_of(found.begin(), found.end(), is_finite)) throw Failure{"the inverse is finite"};
  } else if (matrix_.defect == Defect::kInfinite) {
    skip("the inverse", "an infinity may give NaN");
  } else if (is_hopeless("the inverse")) {
    return;
  } else if (matrix_.defect == Defect::kInfinitePivot) {
    for (size_t at = 0; at < found.size(); ++at) {
      expect("an entry of the inverse", found[at], at == 0 ? 0 : inverse_[at],
             error_ * largest_modulus(inverse_));
    }
  } else {
    const std::vector<Exact> sizes = inverse_sizes(matrix_, inverse_);
    for (size_t at = 0; at < sizes.size(); ++at) {
      expect("an entry of the inverse", found[at], inverse_[at] * inverse_scale(matrix_, at),
             error_ * sizes[at]);
    }
  }
}

// Substitution solves for each column of X exactly with some A + E. So its residual is E times it.
void DetOracle::check_residual(const std::vector<ExactComplex>& found, bool on_the_left) const {
  if (matrix_.defect != Defect::kNone) return;
  const int n = matrix_.n;
  if (!std::all_of(found.begin(), found.end(), is_finite)) {
    return skip("the residual", "the inverse overflows or a pivot is zero");
  }
  std::vector<ExactComplex> a(n * n), column(n);
  for (int at = 0; at < n * n; ++at) {
    a[at] = on_the_left ? matrix_(at % n, at / n) : matrix_(at / n, at % n);
  }
  const Exact norm = frobenius_norm(a), underflow = n * power_of_two(format_.min_exponent());
  for (int j = 0; j < n; ++j) {
    for (int k = 0; k < n; ++k) column[k] = found[on_the_left ? j * n + k : k * n + j];
    const Exact bound =
        kResidual * format_.roundoff() * norm * frobenius_norm(column) + norm * underflow;
    for (int i = 0; i < n; ++i) {
      const ExactComplex* const row = &a[i * n];
      const ExactComplex product = std::inner_product(row, row + n, column.begin(), ExactComplex());
      if (const Exact excess = std::abs(product - Exact(i == j)) / bound; !(excess <= 1)) {
        throw Failure{text("the residual is %.3Lg times its bound", excess)};
      }
    }
  }
}

void DetOracle::check_adjugate(const std::vector<ExactComplex>& found) const {
  if (matrix_.defect == Defect::kNaN) return check_inverse(found);
  const int n = matrix_.n;
  const bool is_singular = matrix_.defect == Defect::kSingular;
  if (!is_singular && matrix_.defect != Defect::kNone)
    return skip("cofactors", "an infinity may give NaN");
  if (is_singular && n > kMaxOrderOfMinors) return skip("cofactors", "the minors are too many");
  if (!is_singular && is_hopeless("cofactors")) return;

  // A minor moves by no more than its entries do, times the product of its n - 2 largest singular
  // values.
  const Exact minor_error = backward_error() * std::pow(frobenius_norm(matrix_.entries), n - 1);
  const auto sizes = is_singular ? std::vector<Exact>() : inverse_sizes(matrix_, inverse_);
  // Each part of a complex product rounds twice, which shows among the subnormal numbers.
  const Exact underflow = matrix_.is_complex ? power_of_two(format_.subnormal_exponent()) : 0;
  for (int at = 0; at < n * n; ++at) {
    const ExactComplex exact =
        is_singular ? cofactor(matrix_, at % n, at / n) : det_ * inverse_[at];
    const Exact own = inverse_scale(matrix_, at);
    const Exact bound = is_singular ? minor_error : 2 * error_ * std::abs(det_) * sizes[at] / own;
    const Exact scale = power_of_two(std::clamp(exponent_ + std::ilogb(own), -8000, 8000));
    expect("a cofactor", found[at], exact * scale, bound * scale + underflow);
  }
}

}  // namespace jrx::differential
