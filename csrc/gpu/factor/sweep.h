// Solves with a triangle that is in a tile. Right-hand sides are dealt to the threads down the team
// as the rows are, and the threads across it each take their own. A step shuffles one unknown from
// the lane that has it, and takes it out of the equations that are left.
//
// gpu/factor/substitution.h does the converse, and keeps many right-hand sides in the tile.
#pragma once

#include "gpu/factor/tile.h"
#include "numeric/small_solves.h"

namespace jrx::gpu {

// One of the two triangles of a tile.
template <class Tile>
struct TileTriangle {
  bool lower, conjugated;
  typename Tile::Element reciprocals[Tile::kRows];  // of the diagonal, in this thread's rows
};

// Vector v of the tile, by bisection.
template <class Tile, int kBegin = 0, int kEnd = Tile::kVectors>
JRX_DEVICE void pick_vector(const Tile& tile, int v, typename Tile::Panel& panel) {
  constexpr int kMiddle = (kBegin + kEnd) / 2;
  if constexpr (kMiddle == kBegin) {
    Tile::copy(tile.vectors[kBegin], panel);
  } else if (v < kMiddle) {
    pick_vector<Tile, kBegin, kMiddle>(tile, v, panel);
  } else {
    pick_vector<Tile, kMiddle, kEnd>(tile, v, panel);
  }
}

// This thread's row r is row steps[r] of the triangle, whose row k is in lane_of(k) of those down
// the team. An entry outside the triangle, or in the border, takes part in no arithmetic that
// counts.
template <class Tile, class E, int kSides, class LaneOf>
JRX_DEVICE void sweep(const Tile& tile, typename Tile::Extent extent,
                      const TileTriangle<Tile>& triangle, const int (&steps)[Tile::kRows],
                      LaneOf lane_of, typename Tile::SharedPanel& shared,
                      E (&x)[Tile::kRows][kSides]) {
  constexpr int kRows = Tile::kRows, kDepth = Tile::kDepth;
  // An upper triangle's steps come in the order of their complements.
  const int flip = triangle.lower ? 0 : ~0;
  JRX_NO_UNROLL
  for (int done = 0; done < extent.columns; done += kDepth) {
    const unsigned first = triangle.lower ? done : extent.columns - kDepth - done;
    typename Tile::Panel panel;
    pick_vector(tile, first / Tile::kStride, panel);
    if constexpr (Tile::kAcross > 1) {
      __syncthreads();
      if (Tile::across() == static_cast<int>(first / kDepth % Tile::kAcross)) shared.write(panel);
      __syncthreads();
      shared.read(panel);
    }
    JRX_UNROLL
    for (int d = 0; d < kDepth; ++d) {
      const int k = first + ((d ^ flip) & (kDepth - 1));
      if (k < extent.border) continue;
      E unknowns[kSides], scale = triangle.reciprocals[0];
      JRX_UNROLL
      for (int r = 1; r < kRows; ++r) scale = select(steps[r] == k, triangle.reciprocals[r], scale);
      JRX_UNROLL
      for (int c = 0; c < kSides; ++c) {
        E own = x[0][c];
        JRX_UNROLL
        for (int r = 1; r < kRows; ++r) own = select(steps[r] == k, x[r][c], own);
        unknowns[c] = shuffle<Tile::kDown>(own * scale, lane_of(k));
      }
      JRX_UNROLL
      for (int r = 0; r < kRows; ++r) {
        if ((steps[r] ^ flip) <= (k ^ flip)) continue;
        E entry = select(triangle.lower, panel[r][d], panel[r][kDepth - 1 - d]);
        entry = select(triangle.conjugated, conjugate(entry), entry);
        if constexpr (kSides == kPerVector<E>) {
          subtract_multiple(x[r], x[r], entry, unknowns);
          pin(x[r]);
        } else {
          JRX_UNROLL
          for (int c = 0; c < kSides; ++c) x[r][c] = subtract_product(x[r][c], entry, unknowns[c]);
        }
      }
    }
  }
  JRX_UNROLL
  for (int r = 0; r < kRows; ++r) {
    JRX_UNROLL
    for (int c = 0; c < kSides; ++c) x[r][c] = x[r][c] * triangle.reciprocals[r];
  }
}

}  // namespace jrx::gpu
