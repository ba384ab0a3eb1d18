// Right-looking elimination of a tile. A `Method`, such as gpu/factor/lu.h, supplies the inner
// step.
//
// Rows never move: each has a label, which says at which step it was the pivot row. After a panel
// its pivot rows pass through LDS. Once a thread's first vector is finished the others take its
// place, so the loop stays rolled and one kernel serves a range of orders.
#pragma once

#include "gpu/factor/tile.h"

namespace jrx::gpu {

// A row that has been the pivot row is labelled ~step. One that waits has a label of zero or more,
// which falls as its index rises. A row that does not exist is taken at a step that never comes.
template <class Tile>
struct RowLabels {
  static constexpr int kMask = Tile::kHeight <= 256 ? 255 : 4095;
  static_assert(Tile::kHeight <= kMask + 1);

  int of_row[Tile::kRows];

  JRX_DEVICE explicit RowLabels(int rows) {
    JRX_UNROLL
    for (int r = 0; r < Tile::kRows; ++r) {
      of_row[r] = pinned_vector(Tile::row(r) < rows ? kMask - Tile::row(r) : INT32_MIN / 2);
    }
  }

  JRX_DEVICE static int row(int label) { return kMask - label; }
  JRX_DEVICE bool waits(int r) const { return of_row[r] >= 0; }
  JRX_DEVICE int step(int r) const { return ~of_row[r]; }
};

// In LDS, what a panel's lanes hand to the rest of the team.
template <class Tile, class Carried>
struct Handover {
  static constexpr int kLanes = Tile::kAcross > 1 ? Tile::kDown : 1;

  typename Tile::SharedPanel multipliers;
  int labels[kLanes][Tile::kRows];
  Carried carried[kLanes];
};

// The strip gets the pivot rows of the panel in column k, as they were before its steps.
template <class Tile>
JRX_DEVICE void share_pivot_rows(const Tile& tile, const RowLabels<Tile>& labels,
                                 typename Tile::Strip& strip, int k, int left) {
  JRX_UNROLL
  for (int r = 0; r < Tile::kRows; ++r) {
    const unsigned d = labels.step(r) - k;
    if (d >= Tile::kDepth) continue;
    JRX_UNROLL
    for (int v = 0; v < Tile::kVectors; ++v) {
      if (v % 4 == 0 && v > 0 && v * Tile::kStride >= left) break;
      strip.own(d, v).write(tile.vectors[v][r]);
    }
  }
}

// Takes a panel's steps in the first `left` columns, and moves the vectors kShift places towards
// the first.
template <int kShift, bool kIsHermitian, bool kKeepsPanels, class Tile>
JRX_DEVICE void update_rest(Tile& tile, typename Tile::Panel& multipliers,
                            typename Tile::Strip& strip, int owner, int left) {
  using E = typename Tile::Element;
  constexpr int kDepth = Tile::kDepth;
  // Vectors past the last column are skipped so many at a time. A kept panel must not be updated.
  constexpr bool kIsCheap = Tile::kVectors >= 8 && Tile::kRows * kDepth * kDepth * kParts<E> <= 16;
  constexpr int kTogether = kIsCheap && (kShift > 0 || !kKeepsPanels) ? 2 : 1;
  // The lines of the strip that have yet to take the panel's earlier steps.
  constexpr int kUnfinished = kIsHermitian ? 0 : kDepth;

  E corner[kDepth][kDepth];  // the pivot rows' own multipliers
  JRX_UNROLL
  for (int d = 1; d < kUnfinished; ++d) strip.at(d, owner).read(corner[d]);
  JRX_UNROLL
  for (int v = kShift; v < Tile::kVectors; ++v) {
    if (v > kShift && v % kTogether == 0 && v * Tile::kStride >= left) break;
    if constexpr (!kIsHermitian) Tile::pin_pairs(corner, 1);
    tile.update(v - kShift, v, multipliers, strip, [&](auto& rows) JRX_LAMBDA {
      JRX_UNROLL
      for (int d = 1; d < kUnfinished; ++d) {
        JRX_UNROLL
        for (int c = 0; c < kDepth; ++c) {
          if (c < d) subtract_multiple(rows[d], rows[d], corner[d][c], rows[c]);
        }
      }
    });
  }
}

// `method.factor_panel(k, panel, labels, put)` takes the steps of one panel, in the lanes that hold
// it, and calls put(r, d, multiplier) for each row and step. `method.carried` goes from each panel
// to the next, and in the end to all threads. `finished(k)` may store the panel, which is then the
// tile's first vector in those lanes. With kKeepsPanels it may also put it in a vector past the
// columns that are left.
//
// A method with kIsHermitian works on one triangle, and makes the pivot rows from the panel.
template <bool kKeepsPanels = false, class Tile, class Method, class Finished>
JRX_DEVICE void eliminate(Tile& tile, int columns, RowLabels<Tile>& labels, Method& method,
                          typename Tile::Strip& strip,
                          Handover<Tile, decltype(method.carried)>& handover, Finished finished) {
  using E = typename Tile::Element;
  constexpr int kDepth = Tile::kDepth, kAcross = Tile::kAcross;

  if (kAcross > 1 && Tile::across() == 0) handover.carried[Tile::down()] = method.carried;
  JRX_NO_UNROLL
  for (int k = 0;; k += kDepth) {
    const int owner = static_cast<unsigned>(k) / kDepth % kAcross;
    const int left = columns - (k & -Tile::kStride);  // counted from the first vectors
    typename Tile::Panel multipliers;
    if constexpr (kAcross == 1) {
      method.factor_panel(k, tile.vectors[0], labels,
                          [&](int r, int d, E x) JRX_LAMBDA { multipliers[r][d] = x; });
      finished(k);
      __syncthreads();
    } else {
      const int down = Tile::down();
      if (Tile::across() == owner) {
        method.carried = handover.carried[down];
        method.factor_panel(k, tile.vectors[0], labels, [&](int r, int d, E x) JRX_LAMBDA {
          handover.multipliers.rows[r][down].elements[d] = x;
        });
        handover.carried[down] = method.carried;
        JRX_UNROLL
        for (int r = 0; r < Tile::kRows; ++r) handover.labels[down][r] = labels.of_row[r];
        finished(k);
      }
      __syncthreads();
      handover.multipliers.read(multipliers);
      JRX_UNROLL
      for (int r = 0; r < Tile::kRows; ++r) labels.of_row[r] = handover.labels[down][r];
    }
    const bool is_last = k + kDepth >= columns;
    if (is_last && !kKeepsPanels) break;

    if (!is_last) {
      if constexpr (Method::kIsHermitian) {
        method.share_pivot_rows(multipliers, strip, k);
      } else {
        share_pivot_rows(tile, labels, strip, k, left);
      }
      __syncthreads();

      // With one thread across, the update itself moves the vectors along.
      update_rest<kAcross == 1, Method::kIsHermitian, kKeepsPanels>(tile, multipliers, strip, owner,
                                                                    left);
      if (kAcross > 1 && owner == kAcross - 1) tile.drop_first_vectors(left);
    }
    // A tile that leaves from the middle of the loop would be held twice.
    if (kKeepsPanels && k + kDepth >= opaque_scalar(columns)) break;
  }
  if constexpr (kAcross > 1) method.carried = handover.carried[Tile::down()];
}

}  // namespace jrx::gpu
