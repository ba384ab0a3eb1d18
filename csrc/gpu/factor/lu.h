// The inner step of LU with partial pivoting, for gpu/factor/elimination.h.
#pragma once

#include "gpu/factor/elimination.h"
#include "numeric/determinant.h"
#include "numeric/range.h"

namespace jrx::gpu {

// The sign, the exponent and the start of the mantissa.
template <class R>
JRX_DEVICE int leading_word(R x) {
  return static_cast<int>(bit_cast<typename Format<R>::Bits>(x) >> (8 * sizeof(R) - 32));
}

// A row's weight is a power of two or NaN, so one register holds it.
template <class R>
class Weight {
 public:
  Weight() = default;
  JRX_DEVICE Weight(R value) : word_(pinned_vector(leading_word(value))) {}

  JRX_DEVICE R value() const {
    const typename Format<R>::Bits word = pinned_vector(word_);
    return bit_cast<R>(word << (8 * sizeof(R) - 32));
  }

 private:
  int word_ = 0;
};

// With kFactors a finished panel holds L and U, in the rows where the matrix had them. Otherwise
// only the determinant is of use.
template <class Tile, bool kFactors>
struct Lu {
  using E = typename Tile::Element;
  using R = RealOf<E>;
  using Labels = RowLabels<Tile>;
  using Panel = typename Tile::Panel;
  static constexpr int kRows = Tile::kRows, kDepth = Tile::kDepth;
  static constexpr bool kIsHermitian = false;

  Team<Tile::kDown, (Tile::kAcross > 1)> lanes;  // those of a panel
  Determinant<E> carried;
  // Whether the rows have the weights of numeric/range.h, and may have infinite entries. All
  // threads of the block agree.
  int is_careful = false;
  Weight<R> weights[kRows] = {};
  int overtaken = 0;  // how often one of this thread's rows saw a later row become the pivot row

  template <class Put>
  JRX_DEVICE void factor_panel(int k, Panel& panel, Labels& labels, Put put) {
    if (JRX_RARELY(is_careful)) return take_steps<true>(k, panel, labels, put);
    take_steps<false>(k, panel, labels, put);
  }

  // The product of the pivots, with the sign of their order.
  JRX_DEVICE Determinant<E> determinant(const Team<Tile::kThreads>& team) const {
    Determinant<E> det = carried;
    det.negate_if(team.sum(overtaken) & 1);
    return det;
  }

 private:
  template <bool kCareful, class Put>
  JRX_DEVICE void take_steps(int k, Panel& panel, Labels& labels, Put put) {
    JRX_UNROLL
    for (int d = 0; d < kDepth; ++d) {
      const int winner = find_pivot<kCareful>(panel, d, labels);
      E pivot_row[kDepth];
      JRX_UNROLL
      for (int e = 0; e < kDepth; ++e) {
        pivot_row[e] = panel[0][e];
        JRX_UNROLL
        for (int r = 1; r < kRows; ++r) {
          pivot_row[e] = select(labels.of_row[r] == winner, panel[r][e], pivot_row[e]);
        }
      }
      lanes.broadcast(pivot_row, d, Labels::row(winner) & (Tile::kDown - 1));
      const Pivot<E> pivot = carried.absorb(pivot_row[d], !kCareful);

      JRX_UNROLL
      for (int r = 0; r < kRows; ++r) {
        const bool won = labels.of_row[r] == winner;
        overtaken = pinned_vector(overtaken + (labels.of_row[r] > winner));
        labels.of_row[r] = pinned_vector(select(won, ~(k + d), labels.of_row[r]));
        E multiplier = pivot.divide(panel[r][d]);
        if constexpr (kFactors) {
          panel[r][d] = pinned_vector(select(labels.waits(r), multiplier, panel[r][d]));
          multiplier = pinned_vector(select(labels.waits(r), multiplier, E(0)));
        } else {
          panel[r][d] = multiplier;
        }
        put(r, d, multiplier);
        JRX_UNROLL
        for (int e = 0; e < kDepth; ++e) {
          if (e > d) panel[r][e] = subtract_product(panel[r][e], multiplier, pivot_row[e]);
        }
      }
    }
  }

  // A row bids the leading bits of its entry's size, with its label in place of the last ones. So
  // one integer maximum gives the pivot row's label, and the first of near-equal entries wins.
  template <bool kCareful>
  JRX_DEVICE int find_pivot(const Panel& panel, int d, const Labels& labels) const {
    const auto leading_bits = [](R x) { return leading_word(x) & INT32_MAX & ~Labels::kMask; };
    int bid = INT32_MIN;
    if constexpr (kCareful) {
      R heaviest = 0;
      JRX_UNROLL
      for (int r = 0; r < kRows; ++r) {
        const R size = select(labels.waits(r), magnitude(panel[r][d]), R(0));
        heaviest = larger(size * weights[r].value(), heaviest);
      }
      heaviest = lanes.reduce(heaviest, Larger{});
      JRX_UNROLL
      for (int r = 0; r < kRows; ++r) {
        const R size = eligible_size(magnitude(panel[r][d]), weights[r].value(), heaviest);
        bid = pinned_vector(larger(leading_bits(size) | labels.of_row[r], bid));
      }
    } else {
      JRX_UNROLL
      for (int r = 0; r < kRows; ++r) {
        bid = larger(leading_bits(magnitude(panel[r][d])) | labels.of_row[r], bid);
      }
    }
    return lanes.reduce(bid, Larger{}) & Labels::kMask;
  }
};

}  // namespace jrx::gpu
