// A tile that holds a whole matrix, and after elimination its factors.
#pragma once

#include "gpu/factor/elimination.h"
#include "numeric/small_solves.h"

namespace jrx::gpu {

// Leaves each finished panel where the tile had it. In the meantime they fill the vectors that the
// elimination has vacated, from the last one down.
template <class Tile, class Method>
JRX_DEVICE void factor_in_place(Tile& tile, int columns, RowLabels<Tile>& labels, Method& method,
                                typename Tile::Strip& strip,
                                Handover<Tile, decltype(method.carried)>& handover) {
  typename Tile::Panel first = {};
  eliminate<true>(tile, columns, labels, method, strip, handover, [&](int k) JRX_LAMBDA {
    // As a switch, the guards would be alternatives.
    const int place = opaque_scalar(1 << static_cast<unsigned>(k) / Tile::kStride);
    Tile::for_vectors([&](auto v) JRX_LAMBDA {
      if ((place >> v & 1) == 0) return;
      if constexpr (v == 0) {
        Tile::copy(tile.vectors[0], first);
      } else {
        Tile::copy(tile.vectors[0], tile.vectors[Tile::kVectors - v]);
      }
    });
  });
  JRX_UNROLL
  for (int v = 1; 2 * v < Tile::kVectors; ++v) {
    Tile::copy(tile.vectors[v], tile.vectors[0]);
    Tile::copy(tile.vectors[Tile::kVectors - v], tile.vectors[v]);
    Tile::copy(tile.vectors[0], tile.vectors[Tile::kVectors - v]);
  }
  Tile::copy(first, tile.vectors[0]);
}

// The matrix's row for this thread's row r, or else the nearest that it has.
template <class Tile>
JRX_DEVICE int nearest_row(int r, typename Tile::Extent extent) {
  return smaller(larger(Tile::row(r), extent.border), extent.rows - 1) - extent.border;
}

// Replaces the tile's entry (i, j) by merge(entry, the matrix's entry (j, i), whether j < i). The
// columns of the border stay as they are. Lanes down the team read neighbouring elements.
template <class Tile, class E, class Merge>
JRX_DEVICE void merge_transpose(Tile& tile, RowMajor<const E> matrix, typename Tile::Extent extent,
                                Merge merge) {
  JRX_UNROLL
  for (int v = 0; v < Tile::kVectors; ++v) {
    if (!Tile::has_vector(v, extent.columns)) continue;
    const int first = Tile::fresh_column(v) - extent.border;
    JRX_UNROLL
    for (int r = 0; r < Tile::kRows; ++r) {
      const int i = nearest_row<Tile>(r, extent);
      JRX_UNROLL
      for (int e = 0; e < Tile::kDepth; ++e) {
        const int j = first + e;
        E& entry = tile.vectors[v][r][e];
        const unsigned at = (v == 0 ? larger(j, 0) : j) * matrix.pitch + i;
        entry = select(v > 0 || j >= 0, merge(entry, matrix.entries[at], j < i), entry);
      }
    }
    JRX_UNROLL
    for (int r = 0; r < Tile::kRows; ++r) pin(tile.vectors[v][r]);
  }
}

// Stores this thread's part of its row r, whose first element goes to `target`.
template <class Tile, class E>
JRX_DEVICE void store_row(const Tile& tile, int r, E* target, typename Tile::Extent extent) {
  const int first = Tile::fresh_column(0) - extent.border;
  JRX_UNROLL
  for (int v = 0; v < Tile::kVectors; ++v) {
    if (!Tile::has_vector(v, extent.columns)) continue;
    if (v > 0 || first >= 0) {
      store_vector(tile.vectors[v][r], target + first + v * Tile::kStride);
      continue;
    }
    JRX_UNROLL
    for (int e = 1; e < Tile::kDepth; ++e) {
      if (first + e >= 0) target[first + e] = tile.vectors[0][r][e];
    }
  }
}

// Stores the conjugate of that row as a column.
template <class Tile, class E>
JRX_DEVICE void store_adjoint_row(const Tile& tile, int r, RowMajor<E> column,
                                  typename Tile::Extent extent) {
  JRX_UNROLL
  for (int v = 0; v < Tile::kVectors; ++v) {
    if (!Tile::has_vector(v, extent.columns)) continue;
    const int first = Tile::fresh_column(v) - extent.border;
    JRX_UNROLL
    for (int e = 0; e < Tile::kDepth; ++e) {
      if (v > 0 || first + e >= 0) *column(first + e) = conjugate(tile.vectors[v][r][e]);
    }
  }
}

}  // namespace jrx::gpu
