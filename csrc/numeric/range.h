// The cheap look at a matrix that decides how it is factored, from the 1-norms of its lines.
//
// Most matrices are factored as they are. Uneven rows get weights for the choice of pivots. Only a
// matrix with a line near the ends of the range, or uneven both ways, needs numeric/balance.h.
#pragma once

#include "numeric/complex.h"

namespace jrx {

// A matrix that looks as much column-scaled as row-scaled is taken as the first, as plain partial
// pivoting takes it. The rows must make the better case by this many bits; see numeric/balance.h.
constexpr int kColumnsMargin = 4;

// Scaling one way evens a matrix out if it leaves no line of the other way this many bits short.
constexpr int kShortLine = 5;

// Partial pivoting takes a column's largest entry, which gives the inverse its smallest residual.
// But an entry that is large only because its row is would swamp the other rows. So entries also
// have a weighted size, with their row's scale taken out, and the pivot is the largest entry of
// those that are within this factor of the largest weighted size.
constexpr int kPivotThreshold = 4;

// How much care the elimination of a matrix, or of any in a vector, takes. A balanced matrix has
// weights too, and may have infinite entries.
enum class Care { kPlain, kWeighted, kBalanced };

// The size that an entry competes with, given the largest weighted size in its column.
template <class R>
JRX_INLINE R eligible_size(R size, R weight, R heaviest) {
  return select(size * weight >= heaviest * R(ScalarOf<R>(1) / kPivotThreshold), size, R(0));
}

template <class R>
class RangeCheck {
 public:
  // Rows that differ by more than this factor would cost accuracy in the choice of pivots.
  static constexpr int kRowSpread = 8;

  JRX_INLINE RangeCheck() : least_row_(kSafe), least_column_(kSafe), most_row_(0), total_(0) {}

  JRX_INLINE void add_row(R norm) {
    least_row_ = smaller(norm, least_row_);
    most_row_ = larger(norm, most_row_);
    total_ = total_ + norm;  // keeps a NaN
  }

  JRX_INLINE void add_column(R norm) { least_column_ = smaller(norm, least_column_); }

  JRX_INLINE MaskOf<R> in_range() const {
    return total_ <= R(kSafe) && smaller(least_row_, least_column_) >= R(1 / kSafe);
  }

  // Whether the matrix needs neither weights nor balancing.
  JRX_INLINE MaskOf<R> is_plain() const {
    return in_range() && most_row_ <= least_row_ * R(kRowSpread);
  }

  // The sum of the magnitudes of all entries.
  JRX_INLINE R total() const { return total_; }

 private:
  static constexpr ScalarOf<R> kSafe = FormatOf<R>::kSafe;

  R least_row_, least_column_, most_row_, total_;
};

template <class R, int kCapacity>
struct Norms {
  R rows[kCapacity];
  R columns[kCapacity];
  RangeCheck<R> check;
};

// Gives each row its weight, which is one in a plain matrix. It looks both ways for the reason that
// numeric/balance.h gives. Returns which matrices need that file's closer look instead.
template <class Matrix, class R, int kCapacity>
JRX_INLINE MaskOf<R> weigh_rows(const Matrix& a, const Norms<R, kCapacity>& norms, R* weights) {
  using Whole = WholeOf<R>;
  const MaskOf<R> plain = norms.check.is_plain();
  Whole excess(kColumnsMargin);
  a.for_lines([&](int i) {
    excess = excess + normaliser(norms.rows[i]).exponent - normaliser(norms.columns[i]).exponent;
  });
  const MaskOf<R> columns_first = excess > Whole(0);
  R factors[kCapacity], columns[kCapacity], least_row(1), least_column(1);
  a.for_lines([&](int j) {
    factors[j] = select(columns_first, normaliser(norms.columns[j]).factor, R(1));
    columns[j] = R(0);
  });
  a.for_lines([&](int i) {
    const R factor = normaliser(norms.rows[i]).factor;
    R row(0);
    a.for_lines([&](int j) {
      const R size = magnitude(a(i, j));
      row = multiply_add(size, factors[j], row);
      columns[j] = multiply_add(size, factor, columns[j]);
    });
    least_row = smaller(row, least_row);
    weights[i] = select(plain, R(1), normaliser(row).factor);
  });
  a.for_lines([&](int j) { least_column = smaller(columns[j], least_column); });
  const R enough(ScalarOf<R>(2) / (1 << kShortLine));
  const MaskOf<R> evened = select(columns_first, least_row, least_column) >= enough;
  const int last = a.order() - 1;
  const MaskOf<R> may_be_lower_triangle =
      norms.rows[0] == magnitude(a(0, 0)) && norms.columns[last] == magnitude(a(last, last));
  return !(plain || (evened && norms.check.in_range() && !may_be_lower_triangle));
}

}  // namespace jrx
