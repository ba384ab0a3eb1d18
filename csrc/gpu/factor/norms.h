// The look of numeric/range.h at a square tile, whose border is still zero.
#pragma once

#include "gpu/factor/lu.h"
#include "numeric/range.h"

namespace jrx::gpu {

template <class Tile>
class TileNorms {
  using E = typename Tile::Element;
  using Extent = typename Tile::Extent;
  using R = RealOf<E>;
  static constexpr int kRows = Tile::kRows, kDepth = Tile::kDepth, kAcross = Tile::kAcross;

 public:
  // In LDS, each thread's part of the sums of its rows.
  struct Parts {
    R sums[kAcross][kAcross > 1 ? Tile::kHeight : 1];
  };

  JRX_DEVICE TileNorms(const Tile& tile, Extent extent, Team<Tile::kThreads> team, Parts& parts)
      : tile_(tile), extent_(extent), team_(team), parts_(parts) {
    static_assert(Tile::kVectors * kDepth <= 64);
    // A bit for each column in which this thread has enough.
    std::conditional_t<Tile::kVectors * kDepth <= 32, uint32_t, uint64_t> sizeable = 0;
    for_columns([&](int, const R(&sizes)[kRows]) JRX_LAMBDA {
      R column = sizes[0];
      JRX_UNROLL
      for (int r = 0; r < kRows; ++r) {
        rows_[r] = pinned_vector(rows_[r] + sizes[r]);
        if (r > 0) column += sizes[r];
      }
      sizeable = pinned_vector(2 * sizeable + (column >= 1 / Format<R>::kSafe));
    });
    complete(rows_);

    R most = 0;
    JRX_UNROLL
    for (int r = 0; r < kRows; ++r) {
      if (Tile::has_row(r, extent)) check_.add_row(rows_[r]);
      most = larger(rows_[r], most);
    }
    check_.add_row(group_reduce<Tile::kDown>(most, Larger{}));
    sizeable = group_reduce<Tile::kDown>(sizeable, [](auto a, auto b) { return a | b; });
    const int found = team.sum(Tile::down() == 0 ? __popcll(sizeable) : 0);
    if (found < extent.columns - extent.border) check_.add_column(0);
  }

  // The matrix is plain if all members find so.
  JRX_DEVICE bool looks_plain() const { return check_.is_plain(); }

  // As `weigh_rows`, in one pass that prepares for both ways. Returns whether the matrix needs
  // gpu/factor/balance.h instead.
  JRX_DEVICE bool weigh_rows(Weight<R> (&weights)[kRows]) const {
    R factors[kRows], evened[kRows] = {}, least_column = 1;
    int excess = 0;
    JRX_UNROLL
    for (int r = 0; r < kRows; ++r) {
      const bool is_row = Tile::has_row(r, extent_);
      factors[r] = pinned_vector(is_row ? normaliser(rows_[r]).factor : R(0));
      if (is_row && Tile::across() == 0) excess += normaliser(rows_[r]).exponent;
    }
    for_columns([&](int j, const R(&sizes)[kRows]) JRX_LAMBDA {
      R norm = 0, column = 0;
      JRX_UNROLL
      for (int r = 0; r < kRows; ++r) {
        norm += sizes[r];
        column = multiply_add(sizes[r], factors[r], column);
      }
      norm = group_reduce<Tile::kDown>(norm, Plus{});
      column = group_reduce<Tile::kDown>(column, Plus{});
      // The border, and what lies past the last column, count as columns of norm 2.
      const bool is_column = j >= extent_.border && j < extent_.columns;
      const Normaliser<R> scale = normaliser(is_column ? norm : R(2));
      excess = pinned_vector(excess - (Tile::down() == 0 ? scale.exponent : 0));
      least_column = pinned_vector(smaller(is_column ? column : R(2), least_column));
      JRX_UNROLL
      for (int r = 0; r < kRows; ++r)
        evened[r] = pinned_vector(multiply_add(sizes[r], scale.factor, evened[r]));
    });
    complete(evened);

    const bool is_plain = !team_.any(!looks_plain());
    const bool columns_first = team_.sum(excess) + kColumnsMargin > 0;
    R least = columns_first ? 1 : least_column;
    JRX_UNROLL
    for (int r = 0; r < kRows; ++r) {
      const bool is_row = Tile::has_row(r, extent_);
      if (columns_first && is_row) least = smaller(evened[r], least);
      const R weight = columns_first ? normaliser(evened[r]).factor : factors[r];
      weights[r] = is_row && !is_plain ? weight : R(1);
    }
    const bool is_evened = least >= R(2) / (1 << kShortLine);
    return team_.any(!is_evened || !check_.in_range() || may_be_lower_triangle()) && !is_plain;
  }

 private:
  template <class Body>
  JRX_DEVICE void for_columns(Body body) const {
    JRX_UNROLL
    for (int v = 0; v < Tile::kVectors; ++v) {
      if (v > 0 && !Tile::is_used(v, extent_.columns)) continue;
      const int first = Tile::fresh_column(v);
      JRX_UNROLL
      for (int e = 0; e < kDepth; ++e) {
        R sizes[kRows];
        JRX_UNROLL
        for (int r = 0; r < kRows; ++r) sizes[r] = magnitude(tile_.vectors[v][r][e]);
        body(first + e, sizes);
      }
    }
  }

  // Adds the sums of the other threads across.
  JRX_DEVICE void complete(R (&sums)[kRows]) const {
    if constexpr (kAcross > 1) {
      JRX_UNROLL
      for (int r = 0; r < kRows; ++r) {
        parts_.sums[Tile::across()][Tile::down() * kRows + r] = sums[r];
        sums[r] = 0;
      }
      __syncthreads();
      JRX_NO_UNROLL
      for (int across = 0; across < kAcross; ++across) {
        JRX_UNROLL
        for (int r = 0; r < kRows; ++r) sums[r] += parts_.sums[across][Tile::down() * kRows + r];
      }
      __syncthreads();
    }
  }

  // Whether this thread has the start of the matrix's first row, and one entry there is all of it.
  JRX_DEVICE bool may_be_lower_triangle() const {
    bool found = false;
    JRX_UNROLL
    for (int e = 0; e < kDepth; ++e) {
      found |= magnitude(tile_.vectors[0][0][e]) == rows_[0];
    }
    return found && team_.member() == extent_.border;
  }

  const Tile& tile_;
  const Extent extent_;
  const Team<Tile::kThreads> team_;
  Parts& parts_;
  R rows_[kRows] = {};
  RangeCheck<R> check_;
};

}  // namespace jrx::gpu
