// Sums the middle axis of a line [groups][count][inner]. Vectors may overhang the end of the line
// and of its sums by up to kLinePitch - kLineCapacity elements; what they find there is ignored.
#pragma once

#include <optional>

#include "cpu/sum/narrow_rows.h"

namespace jrx::cpu::JRX_ISA {

// Lanes run along `inner`. A vector that is too long spills into the next group, which mends it.
template <class In, class A>
void collapse_columns(const In* line, int groups, int terms, int inner, A* sums, Lookahead next) {
  with_count(terms, [=](auto count) {
    const int64_t pitch = inner, segment = count * pitch;
    for (int group = 0; group < groups; ++group) {
      next.fetch(group * segment, segment);
      const In* const source = line + group * segment;
      int i = 0;
      do {
        const auto row = [&](int r) { return load_sums<A>(source + r * pitch + i); };
        store_vector(sum_vectors(count, row), sums + group * pitch + i);
      } while ((i += kSums<A>) < inner);
    }
  });
}

// Lanes run along the groups, by a transpose. Reads up to a vector's worth of groups past the end.
template <class A>
void collapse_short_rows(const A* line, int groups, int terms, A* sums, Lookahead next) {
  using T = Shuffled<A>;
  with_count(terms, [=](auto count) {
    for (int group = 0; group < groups; group += kSums<A>) {
      const T* const rows = reinterpret_cast<const T*>(line + group * count);
      if (count == 2) {
        next.fetch(2 * group, 2 * kSums<A>);
        const auto pair = load_pack<Complex<Vec<T>>>(rows);
        store_vector(as_sums<A>(pair.re) + as_sums<A>(pair.im), sums + group);
        continue;
      }
      Sums<A> total{};
      for (int first = 0; first < count; first += kPiece<T>) {
        next.fetch(group * count + first * kSums<A>, kPiece<T> * kSums<A>);
        Vec<T> columns[kPiece<T>];
        load_columns<kPiece<T>>(rows + first, count, columns);
        const auto column = [&](int j) {
          return first + j < count ? as_sums<A>(columns[j]) : Sums<A>{};
        };
        total += sum_vectors(kPiece<T>, column);
      }
      store_vector(total, sums + group);
    }
  });
}

// Lanes run along each row, and are added up at its end. A row's last vector overlaps the one
// before, so rows that fill a vector can be read straight from the operand.
template <class In, class A>
void collapse_long_rows(const In* line, int groups, int count, A* sums, Lookahead next) {
  using V = Vec<Shuffled<A>>;
  const int whole = count / kSums<A>;
  const auto fresh = V::lane_indices() >= V(static_cast<Shuffled<A>>(kSums<A> - count % kSums<A>));
  const auto add = [&](V a, V b) { return as_vec<A>(as_sums<A>(a) + as_sums<A>(b)); };
  for (int group = 0; group < groups; ++group, line += count) {
    const auto vector = [&](int i) {
      next.fetch(group * count + i * kSums<A>, 1);
      return load_sums<A>(line + i * kSums<A>);
    };
    const V tail = select(fresh, as_vec<A>(load_sums<A>(line + count - kSums<A>)), V(0));
    sums[group] =
        as_sums<A>(across_lanes(add(tail, as_vec<A>(sum_vectors(whole, vector))), add))[0];
  }
}

template <class A>
class Collapse {
 public:
  Collapse(int count, int inner) : count_(count), inner_(inner) {
    if (NarrowRows<A>::suits(count, inner)) narrow_.emplace(count, inner);
  }

  // Whether a line of this type can be read as it is. Others are widened to A first.
  template <class In>
  bool reads() const {
    const bool needs_no_transpose = narrow_ || inner_ > 1;
    return std::is_same_v<In, A> || has_long_rows() || (std::is_enum_v<In> && needs_no_transpose);
  }

  template <class In>
  void operator()(const In* line, int groups, A* sums, Lookahead next) const {
    if (has_long_rows()) return collapse_long_rows(line, groups, count_, sums, next);
    if constexpr (std::is_same_v<In, A> || std::is_enum_v<In>) {
      if (narrow_) return narrow_->collapse(line, groups, sums, next);
      if (inner_ > 1) return collapse_columns(line, groups, count_, inner_, sums, next);
    }
    if constexpr (std::is_same_v<In, A>) collapse_short_rows(line, groups, count_, sums, next);
  }

 private:
  // From this length on, a row repays its own sum across the lanes.
  bool has_long_rows() const { return inner_ == 1 && count_ >= 3 * kSums<A>; }

  int count_, inner_;
  std::optional<NarrowRows<A>> narrow_;
};

}  // namespace jrx::cpu::JRX_ISA
