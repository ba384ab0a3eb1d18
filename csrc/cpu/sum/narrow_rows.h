#pragma once

#include "cpu/sum/vectors.h"

namespace jrx::cpu::JRX_ISA {

// A vector holds several rows of a group, or several whole groups. Its rows are then added by
// halves.
template <class A>
class NarrowRows {
  using T = Shuffled<A>;
  using V = Vec<T>;
  static constexpr int kMaxHalvings = 3;

 public:
  // Short vectors gain nothing, and SSE2 has no permutation.
  static bool suits(int count, int inner) {
    return kVectorBytes > 16 && count > 1 && 2 * inner <= kSums<A> &&
           (inner > 1 || (count > 2 && 2 * count <= kSums<A>));
  }

  NarrowRows(int count, int inner)
      : count_(count),
        inner_(inner),
        rows_(larger(smaller(count, kSums<A> / inner), 1)),
        span_(rows_ * inner),
        packed_([&](int lane) { return lane / inner * span_ + lane % inner; }) {
    V place;
    for (int lane = 0; lane < kSums<A>; ++lane) place.raw[lane] = lane % span_;
    for (int rows = rows_; rows > 1 && halvings_ < kMaxHalvings; rows -= rows / 2, ++halvings_) {
      has_partner_[halvings_] = place < V(static_cast<T>(rows / 2 * inner));
      partners_[halvings_] =
          Permutation<T>([&](int lane) { return lane + (rows + 1) / 2 * inner; });
    }
  }

  template <class In>
  void collapse(const In* line, int groups, A* sums, Lookahead next) const {
    if (halvings_ == 1) return collapse<1>(line, groups, sums, next);
    if (halvings_ == 2) return collapse<2>(line, groups, sums, next);
    collapse<kMaxHalvings>(line, groups, sums, next);
  }

 private:
  template <int kHalvings, class In>
  JRX_INLINE void collapse(const In* line, int groups, A* sums, Lookahead next) const {
    const NarrowRows self = *this;  // which no store can change
    const auto finish = [&](Sums<A> total, A* target) {
      JRX_UNROLL
      for (int i = 0; i < kHalvings; ++i) {
        const Sums<A> both = total + as_sums<A>(self.partners_[i](as_vec<A>(total)));
        total = as_sums<A>(select(self.has_partner_[i], as_vec<A>(both), as_vec<A>(total)));
      }
      store_vector(self.packed_(as_vec<A>(total)).raw, target);
    };

    const int span = span_, inner = inner_, segment = count_ * inner;
    if (segment == span) {
      const int together = kSums<A> / span, end = groups * segment;
      for (int at = 0; at < end; at += together * segment, sums += together * inner) {
        next.fetch(at, 1);
        finish(load_sums<A>(line + at), sums);
      }
      return;
    }
    const int whole = (segment - 1) / span;
    const Mask<T> in_group = V::lane_indices() < V(static_cast<T>(segment - whole * span));
    for (int at = 0; at < groups * segment; at += segment, sums += inner) {
      const auto vector = [&](int i) {
        next.fetch(at + i * span, 1);
        return load_sums<A>(line + at + i * span);
      };
      const V last = select(in_group, as_vec<A>(vector(whole)), V(0));
      finish(as_sums<A>(last) + (whole == 1 ? vector(0) : sum_vectors(whole, vector)), sums);
    }
  }

  int count_, inner_;
  int rows_, span_;  // of a group that one vector holds, and their lanes
  int halvings_ = 0;
  Mask<T> has_partner_[kMaxHalvings] = {};
  Permutation<T> partners_[kMaxHalvings];
  Permutation<T> packed_;  // brings the first rows of the groups together
};

}  // namespace jrx::cpu::JRX_ISA
