#include "solve_operands.h"

#include <numeric>
#include <utility>

#include "backward_error.h"
#include "failure.h"

namespace jrx::differential {
namespace {

// The octaves at each end of the range that are left for growth and cancellation.
constexpr int kSpareOctaves = 40;

}  // namespace

DrawnMatrix SolveOperands::general() {
  if (random_.one_in(4)) return tied();
  DrawnMatrix a = plain();
  scale(a, false);
  const int line = random_.below(n_), other = random_.below(n_);
  switch (random_.below(24)) {
    case 0:
      a.matrix(line, other) = not_finite();
      a.description += ", an entry not finite";
      break;
    case 1:
      for (int k = 0; k < n_; ++k) a.matrix(line, k) = 0;
      a.description += ", a row of zeros";
      break;
    case 2:
      for (int k = 0; k < n_; ++k) a.matrix(k, line) = 0;
      a.description += ", a column of zeros";
      break;
    case 3:
      for (int k = 0; k < n_; ++k) a.matrix(line, k) = a.matrix(other, k);
      a.description += ", two equal rows";
  }
  return a;
}

DrawnMatrix SolveOperands::hermitian(bool skewed) {
  DrawnMatrix a = definite();
  Dense& h = a.matrix;
  for (int i = 0; skewed && i < n_; ++i) {
    for (int j = 0; j < i; ++j) {
      const ExactComplex skew = uniform() * magnitude(h(i, j));
      h(i, j) += skew, h(j, i) -= std::conj(skew);
    }
  }
  scale(a, true);
  const int line = random_.one_in(3) ? n_ - 1 : random_.below(n_), other = random_.below(n_);
  switch (random_.below(20)) {
    case 0:
      h(line, other) = not_finite();
      if (!skewed) h(other, line) = std::conj(h(line, other));
      a.description += ", an entry not finite";
      break;
    case 1:
      h(line, line) = random_.one_of<Exact>({0, -0.0, -1, NAN, INFINITY, INFINITY, -INFINITY});
      a.description += text(", %Lg on the diagonal", h(line, line).real());
      break;
    case 2:
      for (int k = 0; k < n_; ++k) h(line, k) = h(k, line) = 0;
      a.description += ", a row and a column of zeros";
      break;
    case 3:
      h(line, line) *= power_of_two(-random_.between(1, 4));
      a.description += ", a diagonal entry lowered";
  }
  h = rounded(h, format_);
  return a;
}

DrawnMatrix SolveOperands::triangles() {
  const Lapack& lapack = Lapack::of(format_);
  const int kind = random_.below(4);
  DrawnMatrix a = kind == 0 ? definite() : plain();
  Dense& t = a.matrix;
  if (kind == 0) {
    if (const std::optional<Dense> l = lapack.cholesky(t)) {
      t = {n_, n_, [&](int i, int j) { return i < j ? std::conj((*l)(j, i)) : (*l)(i, j); }};
      a.description += ", its Cholesky factors";
    }
  } else if (kind == 1) {
    t = lapack.lu(t).factors;
    a.description += ", its LU factors";
  } else if (kind == 2) {
    for (ExactComplex& entry : t.entries) entry /= std::sqrt(Exact(n_));
    for (int k = 0; k < n_; ++k) t(k, k) = turned(random_.real(1, 2), random_.real(0, 1));
    a.description += ", with a large diagonal";
  }
  scale(a, false);

  const int line = random_.below(n_), other = random_.below(n_);
  switch (random_.below(16)) {
    case 0:
      t(line, other) = turned(NAN);
      a.description += ", a NaN";
      break;
    case 1:
      t(line, line) = 0;
      a.description += ", a zero on the diagonal";
      break;
    case 2:
    case 3:
      t(line, line) = turned(INFINITY, random_.below(2));
      a.description += ", an infinity on the diagonal";
  }
  return a;
}

Dense SolveOperands::sides(const System& system, int count) {
  // Sides whose solutions are small expose a method that is only as stable as an inverse.
  const Dense noise(n_, count, [&](int, int) { return uniform(); });
  Dense images = noise;
  for (auto factor = system.rbegin(); factor != system.rend(); ++factor) {
    images = product(factor->matrix, images);
  }
  Dense b(n_, count);
  for (int j = 0; j < count; ++j) {
    const int kind = random_.below(24), row = random_.below(n_);
    const bool is_image = kind >= 12 && !columns_of(images, {j}).any(is_not_finite);
    const Exact size = power_of_two(random_.one_in(4) ? random_.between(-16, 16) : 0);
    for (int i = 0; i < n_ && kind >= 3; ++i) b(i, j) = (is_image ? images : noise)(i, j) * size;
    if (kind == 1 || kind == 2) b(row, j) = 1;
    if (kind == 3) b(row, j) = not_finite();
  }
  return rounded(b, format_);
}

std::vector<int32_t> SolveOperands::exchanges() {
  const int kind = random_.below(4);
  std::vector<int32_t> rows(n_);
  for (int i = 0; i < n_; ++i) {
    rows[i] = random_.between(kind < 2 ? i : 0, n_ - 1);
    if (kind < 3 || random_.one_in(2)) continue;
    // Some of these are in range once they are narrowed, or multiplied by a stride.
    const int32_t high_bit = 1 << random_.between(8, 30);
    rows[i] = random_.one_of({-1, -n_, n_, n_ + rows[i], INT32_MAX, INT32_MIN + rows[i],
                              high_bit + rows[i], rows[i] - high_bit});
  }
  return rows;
}

ExactComplex SolveOperands::not_finite() { return turned(random_.one_of({NAN, INFINITY})); }

DrawnMatrix SolveOperands::plain() {
  const Matrix matrix = draw_matrix(random_, format_, is_complex_, n_, /*plain=*/true);
  return {rounded({n_, n_, matrix}, format_), matrix.description};
}

// Up to the edge of singularity, and so not always once it is rounded.
DrawnMatrix SolveOperands::definite() {
  DrawnMatrix a = plain();
  const Dense mirrored = adjoint(a.matrix);
  if (n_ > 1 && a.matrix.entries == mirrored.entries) return a;
  a.matrix = product(a.matrix, mirrored);
  const int octaves = random_.between(0, format_.precision + 4);
  for (int k = 0; k < n_; ++k) {
    a.matrix(k, k) = a.matrix(k, k).real() * (1 + power_of_two(-octaves));
  }
  a.description += text(", times its adjoint, the diagonal raised by 2^-%d", octaves);
  return a;
}

// A product of factors with so few bits that elimination recovers them exactly. In each column,
// the rows before the pivot's are smaller than it, and those after it may tie.
DrawnMatrix SolveOperands::tied() {
  Dense candidates(n_, n_), upper(n_, n_);  // U's rows are divided by their pivots
  std::vector<int> order(n_);
  std::iota(order.begin(), order.end(), 0);
  const bool may_be_singular = random_.one_in(3);
  for (int k = 0; k < n_; ++k) {
    // Candidates that need every bit stay exact in a column that no other depends on, or affects.
    const bool is_near = random_.one_in(4);
    for (int i = 0; i < k; ++i) {
      if (is_near) upper(i, k) = 0;
    }
    for (int j = k + 1; j < n_ && !is_near; ++j) upper(k, j) = turned(random_.between(0, 2));
    if (may_be_singular && random_.one_in(n_ / 2 + 1)) {
      candidates(order[k], k) = 1;  // U's row stays, with a zero pivot
      continue;
    }
    upper(k, k) = 1;
    const int source = random_.between(k, n_ - 1);
    for (int i = k; i < n_; ++i) {
      const bool is_largest = i == source || (i > source && random_.one_in(3));
      candidates(order[i], k) = tied_candidate(is_near, is_largest);
    }
    if (!is_near) candidates(order[source], k) = turned(1);
    std::swap(order[k], order[source]);
  }
  return {product(candidates, upper), "ties and near ties", true};
}

ExactComplex SolveOperands::tied_candidate(bool is_near, bool is_largest) {
  const Exact step = is_near ? 2 * format_.roundoff() : 0.25;
  const Exact largest = is_near ? 1.5 + 7 * step : 1;
  const Exact size = largest - (is_largest ? 0 : random_.between(1, 4) * step);
  const Exact im = is_complex_ ? std::min<Exact>(size, random_.between(0, 3) / 4.0) : 0;
  return turned(size - im, im);
}

// By powers of two: its rows, its columns or the whole, if anything. Then it rounds the matrix.
void SolveOperands::scale(DrawnMatrix& a, bool symmetrically) {
  enum { kRows, kColumns, kWhole };
  const int kind = random_.below(6);
  const int most = format_.max_exponent - kSpareOctaves;
  const int spread = random_.size(format_.precision);
  if (kind == kWhole) {
    const int exponent = random_.between(-most, most);
    a.matrix = rounded(a.matrix, format_, power_of_two(exponent));
    a.description += text(", times 2^%d", exponent);
    return;
  }
  if (kind == kRows || kind == kColumns) {
    for (int line = 0; line < n_; ++line) {
      const Exact factor = power_of_two(random_.between(-spread, spread));
      for (int k = 0; k < n_; ++k) {
        if (symmetrically || kind == kRows) a.matrix(line, k) *= factor;
        if (symmetrically || kind == kColumns) a.matrix(k, line) *= factor;
      }
    }
    const char* const lines = symmetrically   ? "both ways"
                              : kind == kRows ? "by rows"
                                              : "by columns";
    a.description += text(", scaled %s within 2^%d", lines, spread);
  }
  a.matrix = rounded(a.matrix, format_);
}

ExactComplex SolveOperands::uniform() {
  return {random_.real(-1, 1), is_complex_ ? random_.real(-1, 1) : 0};
}

// With random signs, and its parts in random order. A real type drops `im`.
ExactComplex SolveOperands::turned(Exact re, Exact im) {
  if (random_.one_in(2)) re = -re;
  if (!is_complex_) return re;
  if (random_.one_in(2)) im = -im;
  return random_.one_in(2) ? ExactComplex(re, im) : ExactComplex(im, re);
}

}  // namespace jrx::differential
