// The method of numeric/balance.h for a team. It reads the matrix in global memory and leaves it as
// it is: whoever loads an entry takes the scale out.
#pragma once

#include "gpu/factor/views.h"
#include "gpu/wave/team.h"
#include "numeric/balance.h"

namespace jrx::gpu {

// It may share LDS with the entries of a matrix.
using Exponent __attribute__((may_alias)) = int16_t;

// What the balancing made of a matrix. One that needed none has the defaults.
struct Scale {
  // A matrix that is kOutOfRange is unchanged too, though products of its entries may not fit.
  enum State { kUnchanged, kScaled, kOutOfRange, kNotFinite };

  int state = kUnchanged;
  int in_order = false;  // see `row_weight`
  int total = 0;         // the exponent that the determinant lost

  JRX_DEVICE bool is(State wanted) const { return pinned_vector(state) == wanted; }
};

template <class E>
class Balancing {
  using R = RealOf<E>;

 public:
  // There is room for 2n exponents, which the team shares.
  JRX_DEVICE Balancing(Exponent* exponents, int n) : rows_(exponents), n_(n) {}

  // What to take out of entry (i, j), if the matrix is kScaled.
  JRX_DEVICE int exponent(int i, int j) const { return of_row(i) + of_column(j); }
  JRX_DEVICE int of_row(int i) const { return taken_exponent<R>(rows_[i]); }
  JRX_DEVICE int of_column(int j) const { return rows_[n_ + j]; }

  JRX_DEVICE R weight(int i, Scale scale) const {
    return row_weight<R>(scale.is(Scale::kScaled) ? rows_[i] : 0, pinned_vector(scale.in_order));
  }

  // Each member looks after some rows, and the columns of the same numbers.
  template <class Team>
  JRX_DEVICE Scale find(const E* matrix, bool wanted, const Team& team) const {
    const int n = n_, first = wanted ? team.member() : n;
    const auto a = [=](int i, int j) { return RowMajor<const E>{matrix, n}(i)[j]; };
    Exponent* const columns = rows_ + n;
    Evidence<R> evidence;
    int64_t excess = 0;
    int faults = 0, reach = 0;
    JRX_NO_UNROLL
    for (int i = first; i < n; i += Team::kSize) {
      R row = 0, column = 0;
      int in_row = n, in_column = n;
      JRX_NO_UNROLL
      for (int j = 0; j < n; ++j) {
        row = larger(largest_part(a(i, j)), row);
        column = larger(largest_part(a(j, i)), column);
        in_row += largest_part(a(i, j)) > 0;
        in_column += largest_part(a(j, i)) > 0;
        faults += !is_finite(a(i, j));
      }
      const int of_row = larger(exponent_of(row), int{kExponentFloor});
      const int of_column = larger(exponent_of(column), int{kExponentFloor});
      evidence.add_given_line(rows_[i] = of_row);
      evidence.add_given_line(columns[i] = of_column);
      excess += in_row * of_row - in_column * of_column;
      reach = larger(larger(of_row, of_column), larger(-smaller(of_row, of_column), reach));
    }
    const int state = faults > 0                     ? Scale::kNotFinite
                      : reach > Format<R>::kBias / 2 ? Scale::kOutOfRange
                                                     : Scale::kUnchanged;
    Scale scale{pinned_vector(team.reduce(state, Larger{}))};
    const bool rows_first = team.reduce(static_cast<double>(excess), Plus{}) <= -weighted_margin(n);
    team.sync();

    // Whichever way goes first has its exponents already. The other way's are what is left.
    const Exponent* const leading = rows_first ? rows_ : columns;
    Exponent* const following = rows_first ? columns : rows_;
    JRX_NO_UNROLL
    for (int i = first; i < n; i += Team::kSize) {
      int top = kExponentFloor;
      JRX_NO_UNROLL
      for (int j = 0; j < n; ++j) {
        top = larger(entry_exponent(rows_first ? a(j, i) : a(i, j)) - leading[j], top);
      }
      evidence.add_following_line(following[i] = top);
    }
    team.sync();

    JRX_NO_UNROLL
    for (int j = first; j < n; j += Team::kSize) {
      const int root = root_exponent(a(j, j));
      JRX_NO_UNROLL
      for (int i = 0; i < n; ++i) {
        const int given = entry_exponent(a(i, j));
        evidence.add_entry(given - rows_[i] - columns[j], j - i);
        evidence.add_correlation(given - root - root_exponent(a(i, i)));
      }
    }
    const Verdict<R> verdict = evidence.judge(n, [&](int count) { return team.sum(count); });
    if (wanted && (verdict.by_diagonal || verdict.by_lines) && !scale.is(Scale::kNotFinite)) {
      scale.state = Scale::kScaled;
    }
    scale.in_order = pinned_vector(int{wanted && verdict.is_lower_triangle});
    team.sync();

    JRX_NO_UNROLL
    for (int i = first; scale.is(Scale::kScaled) && i < n; i += Team::kSize) {
      if (verdict.by_diagonal) rows_[i] = columns[i] = root_exponent(a(i, i));
      scale.total += exponent(i, i);
    }
    scale.total = team.sum(scale.total);
    team.sync();
    return scale;
  }

 private:
  Exponent* const rows_;
  const int n_;
};

}  // namespace jrx::gpu
