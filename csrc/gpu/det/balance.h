// The method of numeric/balance.h for a matrix in LDS that several threads share.
#pragma once

#include "gpu/vendor.h"
#include "numeric/balance.h"
#include "numeric/determinant.h"

namespace jrx::gpu {

// The largest exponent that is left of entry(j) once taken(j) has been taken out.
template <class Entry, class Taken>
JRX_DEVICE int top_exponent(int n, Entry entry, Taken taken) {
  int top = kExponentFloor;
  JRX_NO_UNROLL
  for (int j = 0; j < n; ++j) top = larger(entry_exponent(entry(j)) - taken(j), top);
  return top;
}

template <class E>
class SharedBalance {
  using R = RealOf<E>;

 public:
  // Both arrays are in LDS.
  JRX_DEVICE SharedBalance(int* rows, int* columns) : rows_(rows), columns_(columns) {}

  // The whole block calls this. A thread looks after the rows and columns `first`, `first + step`
  // and so on of its matrix `a`, or after none if `first` is n or more. `sum` adds up a value over
  // the threads of that matrix. Ends with a barrier.
  template <class Matrix, class Sum>
  JRX_DEVICE void apply(const Matrix& a, int first, int step, Sum sum) {
    const int n = a.order();
    Evidence<R> evidence;
    int excess = 0, faults = 0;
    JRX_NO_UNROLL
    for (int i = first; i < n; i += step) {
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
      evidence.add_given_line(rows_[i] = larger(exponent_of(row), int{kExponentFloor}));
      evidence.add_given_line(columns_[i] = larger(exponent_of(column), int{kExponentFloor}));
      excess += in_row * rows_[i] - in_column * columns_[i];
    }
    const bool finite = sum(faults) == 0;
    const bool rows_first = sum(excess) <= -weighted_margin(n);
    __syncthreads();

    // Whichever way goes first has its exponents already. The other way's are what is left.
    const int* const leading = rows_first ? rows_ : columns_;
    int* const following = rows_first ? columns_ : rows_;
    JRX_NO_UNROLL
    for (int i = first; i < n; i += step) {
      following[i] = top_exponent(
          n, [&](int j) { return rows_first ? a(j, i) : a(i, j); },
          [&](int j) { return leading[j]; });
      evidence.add_following_line(following[i]);
    }
    __syncthreads();

    JRX_NO_UNROLL
    for (int j = first; j < n; j += step) {
      const int root = root_exponent(a(j, j));
      JRX_NO_UNROLL
      for (int i = 0; i < n; ++i) {
        const int given = entry_exponent(a(i, j));
        evidence.add_entry(given - rows_[i] - columns_[j], j - i);
        evidence.add_correlation(given - root - root_exponent(a(i, i)));
      }
    }
    const Verdict<R> verdict = evidence.judge(n, sum);
    const bool applied = (verdict.by_diagonal || verdict.by_lines) && finite && first < n;
    in_order_ = pinned_vector(int{verdict.is_lower_triangle && first < n});
    state_ = pinned_vector<int>(applied ? kScaled : finite ? kUnchanged : kNotFinite);
    __syncthreads();

    int taken = 0;
    JRX_NO_UNROLL
    for (int i = first; applied && i < n; i += step) {
      if (verdict.by_diagonal) rows_[i] = columns_[i] = root_exponent(a(i, i));
      taken += exponent(i, i);
    }
    total_ = sum(taken);
    __syncthreads();

    JRX_NO_UNROLL
    for (int j = first; applied && j < n; j += step) {
      JRX_NO_UNROLL
      for (int i = 0; i < n; ++i) a(i, j) = shifted(a(i, j), -exponent(i, j));
    }
    __syncthreads();
  }

  JRX_DEVICE R weight(int row) const {
    return row_weight<R>(is(kScaled) ? rows_[row] : 0, pinned_vector(in_order_));
  }

  // Call it after the last pivot.
  JRX_DEVICE void restore(Determinant<E>& det) {
    if (!det.restore(total_, !is(kNotFinite))) state_ = kUndefined;
  }

  JRX_DEVICE bool changes_inverse() const { return is(kScaled) || is(kUndefined); }

  // Entry (i, j) of the original's inverse, given that of the balanced matrix's.
  JRX_DEVICE E restored(E entry, int i, int j) const {
    if (is(kUndefined)) return filled<E>(not_a_number<R>());
    return is(kScaled) ? shifted(entry, -exponent(j, i)) : entry;
  }

 private:
  enum State { kUnchanged, kScaled, kNotFinite, kUndefined };

  JRX_DEVICE bool is(State state) const { return pinned_vector(state_) == state; }
  JRX_DEVICE int exponent(int i, int j) const { return taken_exponent<R>(rows_[i]) + columns_[j]; }

  int* const rows_;
  int* const columns_;
  int total_ = 0;
  int in_order_ = false;
  int state_ = kUnchanged;
};

}  // namespace jrx::gpu
