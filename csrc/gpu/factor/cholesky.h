// The inner step of Cholesky's method, for gpu/factor/elimination.h. Only the lower triangle of the
// tile counts. A finished panel holds L, with zeros above the diagonal.
#pragma once

#include "gpu/factor/elimination.h"
#include "numeric/small_solves.h"

namespace jrx::gpu {

template <class Tile>
struct Cholesky {
  using E = typename Tile::Element;
  using R = RealOf<E>;
  static constexpr int kRows = Tile::kRows, kDepth = Tile::kDepth, kDown = Tile::kDown;
  static constexpr bool kIsHermitian = true;
  static_assert(kDown % kDepth == 0, "a panel's pivot rows must share their r");

  int carried = true;  // whether every pivot was positive

  template <class Put>
  JRX_DEVICE void factor_panel(int k, typename Tile::Panel& panel, RowLabels<Tile>&, Put put) {
    JRX_UNROLL
    for (int d = 0; d < kDepth; ++d) {
      E own = panel[0][d];
      JRX_UNROLL
      for (int r = 1; r < kRows; ++r) own = select(k >= r * kDown, panel[r][d], own);
      const auto lane = [&](int e) JRX_LAMBDA { return (k & (kDown - 1)) + e; };
      const R pivot = shuffle<kDown, (Tile::kAcross > 1)>(real_of(own), lane(d));
      const R root = square_root(pivot), scale = reciprocal(root);
      carried = pinned_vector(select(pivot > 0, carried, 0));

      E pivot_row[kDepth];
      JRX_UNROLL
      for (int e = 0; e < kDepth; ++e) {
        if (e <= d) continue;
        pivot_row[e] = conjugate(shuffle<kDown, (Tile::kAcross > 1)>(own, lane(e)) * scale);
      }
      JRX_UNROLL
      for (int r = 0; r < kRows; ++r) {
        const E multiplier = panel[r][d] * scale;
        const E otherwise = element_of<E>(select(Tile::row(r) == k + d, root, R(0)));
        panel[r][d] = pinned_vector(select(Tile::row(r) > k + d, multiplier, otherwise));
        put(r, d, panel[r][d]);
        JRX_UNROLL
        for (int e = 0; e < kDepth; ++e) {
          if (e > d) panel[r][e] = subtract_product(panel[r][e], multiplier, pivot_row[e]);
        }
      }
    }
  }

  // They are the adjoint of the finished panel.
  JRX_DEVICE static void share_pivot_rows(const typename Tile::Panel& panel,
                                          typename Tile::Strip& strip, int k) {
    static_assert(Tile::kHeight == Tile::kWidth);
    JRX_UNROLL
    for (int r = 0; r < kRows; ++r) {
      const int j = Tile::row(r) - (k & -Tile::kStride);
      if (j < 0 || Tile::across() > 0) continue;
      JRX_UNROLL
      for (int d = 0; d < kDepth; ++d) strip.entry(d, j) = conjugate(panel[r][d]);
    }
  }
};

}  // namespace jrx::gpu
