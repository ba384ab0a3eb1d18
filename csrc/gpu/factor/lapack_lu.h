// The inner step of LU with exactly LAPACK's pivots, for gpu/factor/elimination.h. It serves
// factors that the user sees; gpu/factor/lu.h has a cheaper search for those that nobody does.
//
// Rows still never move. The label of a waiting row says where LAPACK's exchanges would have put
// it. A finished panel holds L and U, in the rows where the matrix had them.
#pragma once

#include "gpu/factor/elimination.h"
#include "numeric/small_solves.h"

namespace jrx::gpu {

// In LDS, what each step chose.
template <class Tile>
struct Pivots {
  typename Tile::Element reciprocals[Tile::kWidth];
  uint16_t bids[Tile::kWidth];  // the pivot row's label, and then its lane

  JRX_DEVICE static int bid(int label) { return label * Tile::kDown + Tile::down(); }
  JRX_DEVICE static int label_in(unsigned bid) { return bid / Tile::kDown; }
  JRX_DEVICE static int lane_in(unsigned bid) { return bid % Tile::kDown; }

  JRX_DEVICE int lane(int step) const { return lane_in(bids[step]); }
  // With which place the step exchanged its own.
  JRX_DEVICE int exchanged(int step) const { return RowLabels<Tile>::row(label_in(bids[step])); }
};

template <class Tile>
struct LapackLu {
  using E = typename Tile::Element;
  using R = RealOf<E>;
  using Labels = RowLabels<Tile>;
  using Panel = typename Tile::Panel;
  using Lanes = Team<Tile::kDown, (Tile::kAcross > 1)>;  // those of a panel
  static constexpr int kRows = Tile::kRows, kDepth = Tile::kDepth;
  static constexpr bool kIsHermitian = false;

  Pivots<Tile>& pivots;
  // Whether every pivot was finite. If not, see `restore_upper`.
  int carried = true;

  template <class Put>
  JRX_DEVICE void factor_panel(int k, Panel& panel, Labels& labels, Put put) {
    JRX_UNROLL
    for (int d = 0; d < kDepth; ++d) {
      const int bid = find_pivot(panel, d, labels), winner = pivots.label_in(bid);
      E pivot_row[kDepth];
      JRX_UNROLL
      for (int e = 0; e < kDepth; ++e) {
        pivot_row[e] = panel[0][e];
        JRX_UNROLL
        for (int r = 1; r < kRows; ++r) {
          pivot_row[e] = select(labels.of_row[r] == winner, panel[r][e], pivot_row[e]);
        }
      }
      Lanes().broadcast(pivot_row, d, pivots.lane_in(bid));
      const E pivot = pivot_row[d], scale = multiplier_scale(pivot);
      carried = pinned_vector(select(is_finite(pivot), carried, 0));
      if (Tile::down() == 0) {
        pivots.reciprocals[k + d] = reciprocal(pivot);
        pivots.bids[k + d] = static_cast<uint16_t>(bid);
      }

      JRX_UNROLL
      for (int r = 0; r < kRows; ++r) {
        const int label = labels.of_row[r];
        const int moved = select(Labels::row(label) == k + d, winner, label);
        labels.of_row[r] = pinned_vector(select(label == winner, ~(k + d), moved));
        const E multiplier = pinned_vector(select(labels.waits(r), panel[r][d] * scale, E(0)));
        panel[r][d] = pinned_vector(select(labels.waits(r), multiplier, panel[r][d]));
        put(r, d, multiplier);
        JRX_UNROLL
        for (int e = 0; e < kDepth; ++e) {
          if (e > d) panel[r][e] = subtract_product(panel[r][e], multiplier, pivot_row[e]);
        }
      }
    }
  }

 private:
  // Each round keeps the rows that have the largest of a word: first the words of the entry's size,
  // and then the label. The label of a row that is out is negative.
  JRX_DEVICE static int find_pivot(const Panel& panel, int d, const Labels& labels) {
    using Bits = typename Format<R>::Bits;
    int rivals[kRows];
    JRX_UNROLL
    for (int r = 0; r < kRows; ++r) rivals[r] = labels.of_row[r];
    JRX_UNROLL
    for (int shift = 8 * sizeof(R) - 32; shift >= 0; shift -= 32) {
      unsigned words[kRows], largest = 0;
      JRX_UNROLL
      for (int r = 0; r < kRows; ++r) {
        const auto word = static_cast<unsigned>(bit_cast<Bits>(magnitude(panel[r][d])) >> shift);
        words[r] = select(rivals[r] >= 0, word, 0u);
        largest = larger(words[r], largest);
      }
      largest = Lanes().reduce(largest, Larger{});
      JRX_UNROLL
      for (int r = 0; r < kRows; ++r) rivals[r] = select(words[r] == largest, rivals[r], -1);
    }
    int first = -1;
    JRX_UNROLL
    for (int r = 0; r < kRows; ++r) first = larger(rivals[r], first);
    return Lanes().reduce(Pivots<Tile>::bid(first), Larger{});
  }
};

// A finished row goes on taking steps, with multipliers of zero. So an entry of U that is not
// finite turns those above it to NaN, and it leaves no finite pivot for its column. This works out
// column j of U anew, in global memory, from L and the matrix.
template <class E>
JRX_DEVICE void restore_upper(RowMajor<E> factors, Permuted<const E, int32_t> matrix, int j) {
  JRX_NO_UNROLL
  for (int i = 0; i <= j; ++i) {
    E entry = matrix(i)[j];
    JRX_NO_UNROLL
    for (int k = 0; k < i; ++k) entry = subtract_product(entry, factors(i)[k], factors(k)[j]);
    factors(i)[j] = entry;
  }
}

}  // namespace jrx::gpu
