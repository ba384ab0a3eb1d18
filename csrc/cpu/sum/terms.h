// Adds up a tile's terms pairwise: eight at a time in registers, then line by line in cache.
#pragma once

#include "cpu/accumulators.h"
#include "plan/sum.h"

namespace jrx::cpu::JRX_ISA {

constexpr int kLineCapacity = 2048;
// A line, with room for what a collapse reads past its end: up to 15 rows of 47, and a vector.
constexpr int kLinePitch = kLineCapacity + 768 + 16;
constexpr int kLeafTerms = 8;

// The lines of scratch that `terms` need, beside the result's.
inline int pairwise_depth(int64_t terms) {
  int depth = 0;
  for (int64_t covered = kLeafTerms; covered < terms; covered *= 2) ++depth;
  return depth;
}

template <class In, class A>
class TermAdder {
 public:
  // `first` is where the tile starts, and `padded` is a line of scratch.
  TermAdder(const In* first, const SumPlan& plan, const SumTile& tile, In* padded)
      : row_(first + tile.rows.begin * plan.row_stride),
        step_(tile.steps.begin),
        row_stride_(plan.row_stride),
        tile_(tile),
        padded_(padded),
        is_one_run_(plan.rows == 1 && plan.steps >= kLeafTerms),
        // Where the terms of the next leaf lie, or else the next tile.
        ahead_(plan.steps > 1           ? larger(kLeafTerms * tile.width, int(4096 / sizeof(In)))
               : plan.rows > kLeafTerms ? kLeafTerms * plan.row_stride
                                        : larger(tile.width, int(4096 / sizeof(In)))) {}

  // Leaves the sum of the next `count` terms in `line`. The lines after it are scratch.
  void add(int64_t count, A* line) {
    if (count <= kLeafTerms) return leaf(static_cast<int>(count), line);
    int64_t half = kLeafTerms;
    while (2 * half < count) half *= 2;
    A* const other = line + kLinePitch;
    add(half, line);
    add(count - half, other);
    for (int i = 0, width = tile_.width; i < width; i += kSums<A>) {
      store_vector(load_sums<A>(line + i) + load_sums<A>(other + i), line + i);
    }
  }

 private:
  // Several terms of a leaf fall short only if there are several rows, and then they are narrow.
  JRX_INLINE const In* next_term(int slot) {
    const int64_t start = step_ * tile_.width;
    const In* term = row_ + start;
    if (const int64_t left = tile_.run - start; left < tile_.width) {
      In* const padded = padded_ + (tile_.rows.end > 1 ? slot * tile_.width : 0);
      __builtin_memset(padded, 0, tile_.width * sizeof(In));
      term = static_cast<In*>(__builtin_memcpy(padded, term, left * sizeof(In)));
    }
    if (++step_ == tile_.steps.end) {
      step_ = tile_.steps.begin;
      row_ += row_stride_;
    }
    return term;
  }

  template <int kFirst, int kCount>
  JRX_INLINE static Sums<A> pairwise(const In* const* terms, int at) {
    if constexpr (kCount == 1) {
      return load_sums<A>(terms[kFirst] + at);
    } else {
      constexpr int kHalf = (kCount + 1) / 2;
      return pairwise<kFirst, kHalf>(terms, at) +
             pairwise<kFirst + kHalf, kCount - kHalf>(terms, at);
    }
  }

  template <int kCount>
  JRX_INLINE void leaf_of(int count, A* line) {
    alignas(64) static constexpr In kZeros[kLineCapacity] = {};
    const int width = tile_.width;
    const int64_t ahead = ahead_;
    const bool is_one_run = is_one_run_;
    const In* terms[kCount];
    JRX_UNROLL
    for (int t = 0; t < kCount; ++t) terms[t] = t < count ? next_term(t) : kZeros;

    if (width < kSums<A>) return narrow_leaf(terms, count, line);
    // The last vector overlaps the one before.
    for (int i = 0; i < width; i += kSums<A>) {
      const int at = smaller(i, width - kSums<A>);
      if (kCount > 1 && is_one_run) {
        // Memory delivers one stream a quarter faster than eight that lie side by side.
        JRX_UNROLL
        for (int t = 0; t < kCount; ++t) {
          __builtin_prefetch(terms[0] + ahead + kCount * i + t * kSums<A>);
        }
      } else if (kCount > 1) {
        JRX_UNROLL
        for (int t = 0; t < kCount; ++t) __builtin_prefetch(terms[t] + ahead + i);
      }
      store_vector(pairwise<0, kCount>(terms, at), line + at);
    }
  }

  __attribute__((noinline)) void narrow_leaf(const In* const* terms, int count, A* line) const {
    Sums<A> sums{};
    for (int t = 0; t < count; ++t) {
      In term[kSums<A>] = {};
      __builtin_memcpy(term, terms[t], tile_.width * sizeof(In));
      sums += load_sums<A>(term);
    }
    store_vector(sums, line);
  }

  void leaf(int count, A* line) {
    if (count == 1) return leaf_of<1>(count, line);
    if (count <= 4) return leaf_of<4>(count, line);
    leaf_of<kLeafTerms>(count, line);
  }

  const In* row_;
  int64_t step_;
  const int64_t row_stride_;
  const SumTile& tile_;
  In* const padded_;
  const bool is_one_run_;
  const int64_t ahead_;
};

}  // namespace jrx::cpu::JRX_ISA
