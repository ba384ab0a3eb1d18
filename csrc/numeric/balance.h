// Scaling by powers of two, exact over the whole range of a floating-point type.
//
// Partial pivoting ignores the scale of columns but is misled by the scale of rows. Scaling every
// row to the same size repairs that, yet harms a sparse matrix whose columns were the scaled ones.
// So we look both ways. The sums of the rows' and of the columns' largest exponents each bound
// log2 |det|; the direction with the tighter bound is scaled first, and then the other one.
// For a triangular matrix the bounds tie, and the wrong choice could lose small entries. So each
// line weighs n plus its number of nonzero entries, which favours the way that leaves them larger.
// Exponents are added as integers, so nothing overflows and subnormal entries count.
//
// A sparse matrix that is scaled both ways can come out of that far worse conditioned than it went
// in. So `Evidence` judges the result first. A covariance in unlike units is better scaled by the
// square roots of its diagonal, and a matrix that neither method suits is left alone.
#pragma once

#include "numeric/range.h"

namespace jrx {

// The exponent of a row or column of zeros: below any real one, far above kExponentOfZero.
constexpr int kExponentFloor = -4096;

constexpr int weighted_margin(int n) { return 2 * n * kColumnsMargin; }

template <class E>
JRX_INLINE WholeOf<E> entry_exponent(E x) {
  return exponent_of(largest_part(x));
}

// The exponent of the square root of a diagonal entry.
template <class E>
JRX_INLINE WholeOf<E> root_exponent(E x) {
  const WholeOf<E> exponent = larger(entry_exponent(x), WholeOf<E>(kExponentFloor));
  if constexpr (std::is_integral_v<WholeOf<E>>) {
    return exponent >> 1;
  } else {
    return nearest_integer(exponent * WholeOf<E>(0.5) - WholeOf<E>(0.25));
  }
}

// Which scaling a matrix gets, if any. The diagonal's goes first.
template <class R>
struct Verdict {
  MaskOf<R> by_diagonal, by_lines;
  MaskOf<R> is_lower_triangle;
};

// Counts of what speaks for and against a balancing. Those of the parts of a matrix add up.
template <class R>
struct Evidence {
  using Whole = WholeOf<R>;
  using F = FormatOf<R>;

  Whole small_entries{0}, short_lines{0}, extreme_lines{0}, lost_pivots{0}, below{0}, above{0};
  Whole over_diagonal{0};

  // The largest exponent of a row or a column, as it was given.
  JRX_INLINE void add_given_line(Whole top) {
    const Whole low(F::kMantissaBits - F::kBias), high(F::kBias - 3);
    count(extreme_lines, top <= low || top > high);
  }

  // The largest exponent of a line, once the other direction has been scaled.
  JRX_INLINE void add_following_line(Whole top) { count(short_lines, top < Whole(-kShortLine)); }

  // An entry's exponent after balancing, and its column's index less its row's.
  JRX_INLINE void add_entry(Whole exponent, Whole diagonal) {
    const Whole zero(0);
    const MaskOf<R> nonzero = exponent > Whole(kExponentOfZero / 2);
    count(small_entries, exponent < Whole(-2 * kShortLine));
    count(lost_pivots, nonzero && diagonal == zero && exponent < Whole(-2 * F::kSafeExponent));
    count(below, nonzero && diagonal < zero);
    count(above, nonzero && diagonal > zero);
  }

  // An entry's exponent once the roots of the diagonal are out of its row and its column.
  JRX_INLINE void add_correlation(Whole exponent) { count(over_diagonal, exponent > Whole(1)); }

  // Scaling by lines serves a matrix that one direction evens out, one that it leaves dense, and
  // one that cannot be factored as it is. But it must not push a triangle's diagonal out of range.
  template <class Sum>
  JRX_INLINE Verdict<R> judge(int n, Sum sum) const {
    const Whole zero(0);
    const Whole lost = sum(lost_pivots), upper = sum(above), fewer = smaller(sum(below), upper);
    const Whole small = sum(small_entries), uneven = sum(short_lines), extreme = sum(extreme_lines);
    return {sum(over_diagonal) == zero && uneven > zero,
            (small <= Whole(n * n / 4) || uneven == zero || extreme > zero) &&
                (lost == zero || fewer > zero),
            upper == zero};
  }

 private:
  JRX_INLINE static void count(Whole& tally, MaskOf<R> holds) {
    tally = pinned_vector(tally + select(holds, Whole(1), Whole(0)));
  }
};

// Of a row's scale, as much as is safe stays in the matrix, and the row's weight makes up for it.
// So the pivots are those of numeric/range.h.
template <class R>
JRX_INLINE WholeOf<R> kept_exponent(WholeOf<R> row) {
  const WholeOf<R> safe(FormatOf<R>::kSafeExponent);
  return larger(smaller(row, safe), -safe);
}

template <class R>
JRX_INLINE WholeOf<R> taken_exponent(WholeOf<R> row) {
  return row - kept_exponent<R>(row);
}

// A lower triangle is best taken in its own order, whatever its scale. No row competes for the
// pivot if its weight is NaN.
template <class R>
JRX_INLINE R row_weight(WholeOf<R> row, MaskOf<R> in_order) {
  return select(in_order, not_a_number<R>(), shifted(R(1), -kept_exponent<R>(row)));
}

// The scale of one matrix: entry (i, j) was divided by 2^(taken_exponent(rows[i]) + columns[j]).
template <class E, int kCapacity>
struct Balance {
  using R = RealOf<E>;
  using Whole = WholeOf<E>;

  Whole rows[kCapacity];
  Whole columns[kCapacity];
  Whole total;
  MaskOf<E> finite, in_order;

  JRX_INLINE R weight(int row) const { return row_weight<R>(rows[row], in_order); }

  // Balances the matrices picked by `wanted`. The others keep their bits.
  template <class Matrix>
  JRX_INLINE void apply(Matrix& a, MaskOf<E> wanted) {
    const int n = a.order();
    const Whole zero(0);
    const Verdict<R> verdict = find_exponents(a).judge(n, [](Whole count) { return count; });
    in_order = verdict.is_lower_triangle;
    wanted = wanted && finite && (verdict.by_diagonal || verdict.by_lines);
    JRX_NO_UNROLL
    for (int i = 0; i < n; ++i) {
      const Whole root = root_exponent(a(i, i));
      rows[i] = select(wanted, select(verdict.by_diagonal, root, rows[i]), zero);
      columns[i] = select(wanted, select(verdict.by_diagonal, root, columns[i]), zero);
    }
    total = zero;
    JRX_NO_UNROLL
    for (int i = 0; i < n; ++i) {
      const Whole taken = taken_exponent<R>(rows[i]);
      total = total + taken + columns[i];
      JRX_NO_UNROLL
      for (int j = 0; j < n; ++j) a(i, j) = shifted(a(i, j), -(taken + columns[j]));
    }
  }

  // Turns the balanced matrix's inverse into the original's.
  template <class Matrix>
  JRX_INLINE void restore_inverse(Matrix& inverse, MaskOf<E> defined,
                                  bool transposed = false) const {
    const int n = inverse.order();
    JRX_NO_UNROLL
    for (int j = 0; j < n; ++j) {
      const Whole taken = taken_exponent<R>(rows[j]);
      JRX_NO_UNROLL
      for (int i = 0; i < n; ++i) {
        E& entry = transposed ? inverse(j, i) : inverse(i, j);
        entry =
            select(defined, shifted(entry, -(columns[i] + taken)), filled<E>(not_a_number<R>()));
      }
    }
  }

 private:
  template <class Matrix>
  JRX_INLINE Evidence<R> find_exponents(const Matrix& a) {
    const int n = a.order();
    const Whole floor(kExponentFloor), zero(0);
    Evidence<R> evidence;
    Whole excess(weighted_margin(n));  // of the rows' bound over the columns'
    finite = zero == zero;
    JRX_NO_UNROLL
    for (int i = 0; i < n; ++i) {
      const R none(0);
      R row = none, column = none;
      Whole in_row(n), in_column(n);
      JRX_NO_UNROLL
      for (int j = 0; j < n; ++j) {
        row = larger(largest_part(a(i, j)), row);
        column = larger(largest_part(a(j, i)), column);
        in_row = in_row + select(largest_part(a(i, j)) > none, Whole(1), zero);
        in_column = in_column + select(largest_part(a(j, i)) > none, Whole(1), zero);
        finite = finite && is_finite(a(i, j));
      }
      evidence.add_given_line(rows[i] = larger(exponent_of(row), floor));
      evidence.add_given_line(columns[i] = larger(exponent_of(column), floor));
      excess = excess + in_row * rows[i] - in_column * columns[i];
    }

    // Scaling rows, columns and rows again is the same as scaling rows and then columns.
    const MaskOf<E> rows_first = excess <= zero;
    JRX_NO_UNROLL
    for (int j = 0; j < n; ++j) {
      Whole top = floor;
      JRX_NO_UNROLL
      for (int i = 0; i < n; ++i) top = larger(entry_exponent(a(i, j)) - rows[i], top);
      columns[j] = select(rows_first, top, columns[j]);
    }
    JRX_NO_UNROLL
    for (int i = 0; i < n; ++i) {
      Whole top = floor;
      JRX_NO_UNROLL
      for (int j = 0; j < n; ++j) top = larger(entry_exponent(a(i, j)) - columns[j], top);
      rows[i] = top;
      evidence.add_following_line(select(rows_first, columns[i], top));
      const Whole root = root_exponent(a(i, i));
      JRX_NO_UNROLL
      for (int j = 0; j < n; ++j) {
        const Whole exponent = entry_exponent(a(i, j));
        evidence.add_entry(exponent - top - columns[j], Whole(j - i));
        evidence.add_correlation(exponent - root - root_exponent(a(j, j)));
      }
    }
    return evidence;
  }
};

}  // namespace jrx
