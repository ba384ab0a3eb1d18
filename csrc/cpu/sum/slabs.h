// Sums the rows of slabs [count][inner] that are too long for a stream's turn and too short to be
// cut into streams. So several slabs are read side by side, each into a line of its own.
#pragma once

#include "cpu/sum/collapse.h"
#include "cpu/sum/terms.h"

namespace jrx::cpu::JRX_ISA {

template <class In, class A>
class Slabs {
  // The terms that are added in turn, before they join the total.
  static constexpr int kChain = 16;

 public:
  // For each stream: a total, and the chain that is being added.
  static constexpr int kScratchLines = 2 * kStreams;

  // With fewer rows or bytes, finishing a slab takes too long beside reading it.
  static bool suit(int64_t count, int inner) {
    const int64_t column_bytes = count * sizeof(In), bytes = column_bytes * inner;
    return column_bytes >= 32 && bytes >= 2 * kMaxTurnBytes &&
           bytes <= kLeafTerms * kMinStreamBytes;
  }

  // A term is as many rows as fit into `period` elements, or one.
  Slabs(int count, int inner, int period)
      : fold_(larger(smaller(period / inner, count), 1)),
        inner_(inner),
        terms_(count / fold_),
        rest_(count % fold_ * inner),
        in_rest_(mask_of<A>([&](int lane) { return lane < rest_ % kSums<A>; })),
        of_fold_(fold_, inner) {}

  // Each group is a slab. Reads up to a vector past the last.
  void operator()(const Lines<In, A>& lines, A* scratch) const {
    const int64_t size = terms_ * fold_ * inner_ + rest_;
    for (int group = 0; group < lines.groups; ++group) {
      const In* const slab = lines.first + group * size;
      if (lines.count == kStreams) {
        add<kStreams>(slab, lines.pitch, scratch);
      } else {
        add<1>(slab, 0, scratch);
      }
      of_fold_(Lines<A, A>{
          scratch, 1, lines.sums + group * inner_, {scratch, 0}, lines.count, kLinePitch});
    }
  }

 private:
  template <int kCount>
  void add(const In* term, int64_t pitch, A* totals) const {
    const int64_t width = fold_ * inner_;
    // target = start + the first `length` elements of a term, in whole vectors
    const auto add_term = [&](int64_t length, const A* start, A* target) JRX_LAMBDA {
      for (int64_t i = 0; i < length; i += kSums<A>) {
        JRX_UNROLL
        for (int line = 0; line < kCount; ++line) {
          const In* const source = term + line * pitch + i;
          const int64_t at = line * kLinePitch + i;
          fetch_ahead<Cache::kFirst>(source, kCount == 1 ? kFarBytes : kNearBytes);
          const Sums<A> next = load_sums<A>(source);
          store_vector(start ? load_sums<A>(start + at) + next : next, target + at);
        }
      }
      term += length;
    };

    for (int done = 0; done < terms_; done += kChain) {
      A* const chain = done ? totals + kStreams * kLinePitch : totals;
      add_term(width, nullptr, chain);
      for (int t = smaller(kChain, terms_ - done); t > 1; --t) add_term(width, chain, chain);
      for (int line = 0; done && line < kCount; ++line) {
        add_line(chain + line * kLinePitch, width, totals + line * kLinePitch);
      }
    }
    const int whole = rest_ / kSums<A> * kSums<A>;
    add_term(whole, totals, totals);
    for (int line = 0; line < kCount; ++line) {
      const Words last = reinterpret_cast<Words>(load_sums<A>(term + line * pitch)) & in_rest_;
      A* const total = totals + line * kLinePitch + whole;
      store_vector(load_sums<A>(total) + reinterpret_cast<Sums<A>>(last), total);
    }
  }

  int fold_, inner_;
  int terms_, rest_;  // whole terms, and the elements after them
  Words in_rest_;     // of their last vector
  Collapse<A> of_fold_;
};

}  // namespace jrx::cpu::JRX_ISA
