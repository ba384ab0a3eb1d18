// The method of numeric/balance.h for a packed matrix. It needs Underflow::kGradual.
#pragma once

#include "cpu/factor/packed_matrix.h"
#include "numeric/balance.h"

namespace jrx::cpu::JRX_ISA {

// Copies a matrix in by rows, and says whether it needs balancing. `columns` is a line of scratch.
template <class E>
bool load_rows(const ScalarOf<E>* source, int n, PackedMatrix<E> a, RealOf<E>* columns) {
  using V = RealOf<E>;
  const int width = a.width_for(n);
  for (int j = 0; j < width; ++j) columns[j] = V(0);
  RangeCheck<V> check;
  for (int i = 0; i < n; ++i) {
    V norm(0);
    load_row(source, n, i, 0, width, a, [&](int j, E pack) JRX_LAMBDA {
      norm = norm + magnitude(pack);
      columns[j] = columns[j] + magnitude(pack);
    });
    check.add_row(sum_of_lanes(norm));
  }
  clear_padding_rows(n, a);
  for (int j = 0; j < width; ++j) check.add_column(select(lanes_from<E>(n, j), V(1), columns[j]));
  return any(!check.is_plain());
}

template <class E>
struct PackedBalance {
  using T = ScalarOf<E>;
  using V = RealOf<E>;

  int n;
  V* rows;     // the exponents taken out, padded to whole vectors
  V* columns;  // the same
  V total = V(0);
  bool finite = true;

  void apply(PackedMatrix<E> a, V* weights) {
    const int width = divide_up(n, kLanes<E>);
    V* const roots = weights;  // until those are known
    for (int j = 0; j < width; ++j) roots[j] = V(0);
    for (int i = 0; i < n; ++i) at(roots, i) = root_exponent(a.broadcast(a.entry(i, i))).raw[0];
    const Verdict<V> verdict = find_exponents(a, roots).judge(n, sum_of_lanes<T>);
    const bool wanted = finite && any(verdict.by_diagonal || verdict.by_lines);
    for (int j = 0; j < width; ++j) {
      if (any(verdict.by_diagonal)) rows[j] = columns[j] = roots[j];
      if (!wanted) rows[j] = columns[j] = V(0);
      weights[j] = row_weight<V>(rows[j], verdict.is_lower_triangle);
      rows[j] = taken_exponent<V>(rows[j]);
    }
    if (!wanted) return;
    total = sum_of(rows) + sum_of(columns);
    for (int i = 0; i < n; ++i) {
      E* const line = a.line(i);
      for (int j = 0; j < width; ++j) line[j] = shifted(line[j], -(V(at(rows, i)) + columns[j]));
    }
  }

  // Works on the inverse where it has been stored.
  void restore_inverse(T* inverse, bool defined, bool transposed) const {
    V* const outer = transposed ? rows : columns;
    const V* const inner = transposed ? columns : rows;
    for (int i = 0; i < n; ++i) {
      for (int j = 0; j < n; j += kLanes<E>) {
        T* const entries = inverse + (int64_t{i} * n + j) * kParts<E>;
        const V exponent = V(at(outer, i)) + inner[j / kLanes<E>];
        const E value = shifted(load_pack<E>(entries, n - j), -exponent);
        store_pack(defined ? value : filled<E>(not_a_number<V>()), entries, n - j);
      }
    }
  }

 private:
  static T& at(V* line, int i) { return reinterpret_cast<T*>(line)[i]; }

  // Vector j of a line, with zeros in its padding.
  V inside(V values, int j) const { return select(lanes_from<E>(n, j), V(0), values); }

  V sum_of(const V* line) const {
    V sum(0);
    for (int j = 0; j * kLanes<E> < n; ++j) sum = sum + inside(line[j], j);
    return sum_of_lanes(sum);
  }

  Evidence<V> find_exponents(PackedMatrix<E> a, V* roots) {
    const int width = divide_up(n, kLanes<E>);
    const V floor(kExponentFloor);
    Evidence<V> evidence;

    for (int j = 0; j < width; ++j) rows[j] = columns[j] = floor;
    for (int i = 0; i < n; ++i) {
      V top = floor;
      for (int j = 0; j < width; ++j) {
        const V exponent = entry_exponent(a.line(i)[j]);
        top = larger(exponent, top);
        columns[j] = larger(exponent, columns[j]);
        finite &= !any(!is_finite(a.line(i)[j]));
      }
      at(rows, i) = largest_lane(top).raw[0];
    }
    for (int j = 0; j < width; ++j) {
      evidence.add_given_line(inside(rows[j], j));
      evidence.add_given_line(inside(columns[j], j));
    }

    V nonzero_excess(0);
    for (int i = 0; i < n; ++i) {
      for (int j = 0; j < width; ++j) {
        const MaskOf<E> nonzero = largest_part(a.line(i)[j]) > V(0);
        nonzero_excess = nonzero_excess + select(nonzero, V(at(rows, i)) - columns[j], V(0));
      }
    }
    const V excess = (sum_of(rows) - sum_of(columns)) * V(n) + sum_of_lanes(nonzero_excess);
    const bool rows_first = any(excess <= V(-weighted_margin(n)));
    if (rows_first) {
      for (int j = 0; j < width; ++j) columns[j] = floor;
      for (int i = 0; i < n; ++i) {
        for (int j = 0; j < width; ++j) {
          columns[j] = larger(entry_exponent(a.line(i)[j]) - V(at(rows, i)), columns[j]);
        }
      }
    }

    for (int i = 0; i < n; ++i) {
      const auto exponent = [&](int j) { return entry_exponent(a.line(i)[j]) - columns[j]; };
      V top = floor;
      for (int j = 0; j < width; ++j) top = larger(exponent(j), top);
      top = largest_lane(top);
      at(rows, i) = top.raw[0];
      for (int j = 0; j < width; ++j) {
        evidence.add_entry(exponent(j) - top, V::lane_indices() + V(j * kLanes<E> - i));
        evidence.add_correlation(entry_exponent(a.line(i)[j]) - V(at(roots, i)) - roots[j]);
      }
    }
    // The zeros of the padding are no entries.
    const V padding = select(lanes_from<E>(n, width - 1), V(n), V(0));
    evidence.small_entries = evidence.small_entries - padding;
    for (int j = 0; j < width; ++j) {
      evidence.add_following_line(inside(rows_first ? columns[j] : rows[j], j));
    }
    return evidence;
  }
};

}  // namespace jrx::cpu::JRX_ISA
