// Adds up a tile's terms pairwise: eight at a time in registers, then line by line in cache.
#pragma once

#include "cpu/accumulators.h"
#include "cpu/sum/streams.h"
#include "plan/sum.h"

namespace jrx::cpu::JRX_ISA {

constexpr int kLeafTerms = 8;

// Never written. As a constant it would take room in the binary.
alignas(64) inline unsigned char zero_line[kWideLine * 8];

template <class T>
const T* zeros() {
  return reinterpret_cast<const T*>(zero_line);
}

// The lines of scratch that `terms` need, beside the result's.
inline int pairwise_depth(int64_t terms) {
  int depth = 0;
  for (int64_t covered = kLeafTerms; covered < terms; covered *= 2) ++depth;
  return depth;
}

template <class A>
JRX_INLINE void add_line(const A* other, int64_t width, A* line) {
  for (int64_t i = 0; i < width; i += kSums<A>) {
    store_vector(load_sums<A>(line + i) + load_sums<A>(other + i), line + i);
  }
}

template <class In, class A>
class TermAdder {
  static constexpr int kPerCacheLine = 64 / sizeof(In);
  static constexpr int kNear = kNearBytes / sizeof(In), kFar = kFarBytes / sizeof(In);

 public:
  // `first` is where the tile starts, and `padded` is a line of scratch. Lines are `pitch` apart.
  TermAdder(const In* first, const SumPlan& plan, const SumTile& tile, In* padded, int pitch)
      : row_(first + tile.rows.begin * plan.row_stride),
        step_(tile.steps.begin),
        row_stride_(plan.row_stride),
        tile_(tile),
        padded_(padded),
        pitch_(pitch),
        is_one_run_(plan.rows == 1 || plan.row_stride == tile.width),
        ahead_(distance_ahead(plan, tile.width)) {
    if (!is_one_run_ || plan.has_single_terms()) return;
    const bool is_folded = plan.rows == 1;
    const int64_t whole = is_folded ? smaller(tile.steps.end, tile.run / tile.width) - step_
                                    : tile.rows.end - tile.rows.begin;
    whole_leaves_ = whole / kLeafTerms;
    // An odd length keeps streams of a power-of-two width out of each other's sets in the cache.
    const int64_t length = (whole_leaves_ - 1) | 1;
    is_streamed_ = length * tile.width * int{sizeof(In)} >= kMinStreamBytes;
    if (is_streamed_) whole_leaves_ = length;
    whole_ = row_ + step_ * tile.width;
    whole_pitch_ = is_streamed_ ? length * tile.width : tile.width;
    if (is_folded) {
      step_ += kLeafTerms * whole_leaves_;
    } else {
      row_ += kLeafTerms * whole_leaves_ * row_stride_;
    }
  }

  // Leaves the sum of the next `count` terms in `line`. The lines after it are scratch.
  void add(int64_t count, A* line) {
    if (count <= kLeafTerms) return leaf(static_cast<int>(count), zeros<A>(), line);
    int64_t half = kLeafTerms;
    while (2 * half < count) half *= 2;
    add(half, line);
    if (count - half <= kLeafTerms) return leaf(static_cast<int>(count - half), line, line);
    A* const other = line + pitch_;
    add(count - half, other);
    add_line(other, tile_.width, line);
  }

 private:
  // From a term to what is fetched while it is read.
  int64_t distance_ahead(const SumPlan& plan, int width) const {
    if (is_one_run_ || plan.steps > 1) return larger(kLeafTerms * width, kFar);
    // Rows are streams if they go on in the next tile before they are forgotten, or are long.
    const bool are_streams = plan.rows <= kMaxStreams || width * sizeof(In) >= kMinStreamBytes;
    return are_streams ? kNear : kLeafTerms * plan.row_stride;
  }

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
  JRX_INLINE static Sums<A> pairwise(const In* const* terms, int64_t at) {
    if constexpr (kCount == 1) {
      return load_sums<A>(terms[kFirst] + at);
    } else {
      constexpr int kHalf = (kCount + 1) / 2;
      return pairwise<kFirst, kHalf>(terms, at) +
             pairwise<kFirst + kHalf, kCount - kHalf>(terms, at);
    }
  }

  template <int kCount>
  JRX_INLINE void leaf_of(int count, const A* start, A* line) {
    const int64_t width = tile_.width;
    const In* terms[kCount];
    const In* first = row_ + step_ * width;
    int64_t ahead = ahead_;
    bool is_one_stream = is_one_run_;
    if (kCount == kLeafTerms && whole_leaves_ > 0) {
      first = whole_;
      JRX_UNROLL
      for (int t = 0; t < kCount; ++t) terms[t] = first + t * whole_pitch_;
      whole_ += is_streamed_ ? width : kLeafTerms * width;
      --whole_leaves_;
      if (is_streamed_) ahead = kNear, is_one_stream = false;
    } else {
      JRX_UNROLL
      for (int t = 0; t < kCount; ++t) terms[t] = t < count ? next_term(t) : zeros<In>();
    }
    if (width < kSums<A>) return narrow_leaf(terms, count, start, line);

    // The last vector overlaps the one before.
    const int64_t last = width - kSums<A>;
    const Sums<A> last_start = load_sums<A>(start + last);
    for (int64_t i = 0;; i += kSums<A>) {
      if (kCount > 1 && is_one_stream) {
        // Terms that lie side by side are fetched in the order of memory.
        JRX_UNROLL
        for (int t = 0; t < kCount; ++t) {
          __builtin_prefetch(first + ahead + count * i + t * kSums<A>);
        }
      } else if (kCount > 1 && i % kPerCacheLine == 0) {
        JRX_UNROLL
        for (int t = 0; t < kCount; ++t) __builtin_prefetch(terms[t] + ahead + i);
      }
      if (i >= last) break;
      store_vector(load_sums<A>(start + i) + pairwise<0, kCount>(terms, i), line + i);
    }
    store_vector(last_start + pairwise<0, kCount>(terms, last), line + last);
  }

  __attribute__((noinline)) void narrow_leaf(const In* const* terms, int count, const A* start,
                                             A* line) const {
    Sums<A> sums{};
    for (int t = 0; t < count; ++t) {
      In term[kSums<A>] = {};
      __builtin_memcpy(term, terms[t], tile_.width * sizeof(In));
      sums += load_sums<A>(term);
    }
    store_vector(load_sums<A>(start) + sums, line);
  }

  // line = start + the next `count` terms.
  void leaf(int count, const A* start, A* line) {
    if (count == 1) return leaf_of<1>(count, start, line);
    if (count <= 4) return leaf_of<4>(count, start, line);
    leaf_of<kLeafTerms>(count, start, line);
  }

  const In* row_;
  int64_t step_;
  const int64_t row_stride_;
  const SumTile& tile_;
  In* const padded_;
  const int pitch_;
  const bool is_one_run_;
  const int64_t ahead_;
  // One run begins with leaves of whole terms. Those of a long one take a term from each eighth.
  int64_t whole_leaves_ = 0, whole_pitch_ = 0;
  const In* whole_ = nullptr;
  bool is_streamed_ = false;
};

}  // namespace jrx::cpu::JRX_ISA
