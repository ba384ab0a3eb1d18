// The elimination and the bordering of numeric/skew.h, in a tile.
//
// The tile has the matrix's indices in reverse. So a step takes the first two columns that are
// left, and the others move up: the loop stays rolled, and one kernel serves a range of orders.
// Columns change places, and rows do not: each has a label, which is the place of its column. The
// bordering puts its columns in the order in which it makes them, so it exchanges nothing.
#pragma once

#include "gpu/factor/lu.h"
#include "gpu/pfaffian/skew_tile.h"
#include "numeric/skew.h"

namespace jrx::gpu::pfaffian {

// A team's LDS.
template <class Tile>
struct StepsLds {
  typename Tile::Strip strip;
  typename Tile::Element kept[Tile::kWidth / 2];  // for each step, as `Border::kept`
};

// All threads across find each pivot, and keep the same labels. The vectors v and t of step k / 2
// wait for the bordering in rows k and k + 1 of `factors`, side by side for each row of the tile.
template <class Tile>
class SkewSteps {
  using E = typename Tile::Element;
  using Panel = typename Tile::Panel;
  static constexpr int kRows = Tile::kRows, kDown = Tile::kDown, kAcross = Tile::kAcross;
  static constexpr int kWidth = Tile::kWidth, kChunk = Tile::kChunk, kSlice = Tile::kSlice;
  // With one thread across, the first pair is spent once a step has it, and the update moves the
  // others up.
  static constexpr int kShift = kAcross == 1;

 public:
  JRX_DEVICE SkewSteps(int n, Bordered kind, StepsLds<Tile>& lds, typename Tile::Parts& parts)
      : n_(n), kind_(kind), lds_(lds), parts_(parts) {}

  JRX_DEVICE Tile& tile() { return tile_; }
  JRX_DEVICE int label(int r) const { return labels_[r]; }

  JRX_DEVICE SkewPivots<E> eliminate(BlockMatrix<E> factors) {
    const bool keeps_factors = factors.block != nullptr;
    SkewPivots<E> pivots;
    JRX_UNROLL
    for (int r = 0; r < kRows; ++r) labels_[r] = Tile::row(r);
    JRX_NO_UNROLL
    for (int k = 0;; k += 2) {
      const int dropped = kAcross == 1 ? k : k & -Tile::kStride;  // the columns before the tile's
      Panel front;
      if constexpr (kAcross == 1) {
        JRX_UNROLL
        for (int at = 0; at < 2 * kRows; ++at) {
          front[at / 2][at % 2] = tile_.vectors[0][at / 2][at % 2];
        }
        __syncthreads();
      } else {
        if (Tile::has_column(k)) parts_.of[0].write(tile_.vectors[0]);
        __syncthreads();
        parts_.of[0].read(front);
      }

      E d;
      const int source = find_pivot(front, k, d);
      pivots.negate_if(source != k + 1);
      const Pivot<E> pivot = pivots.absorb(d);
      if (keeps_factors && threadIdx.x % Tile::kThreads == 0) {
        lds_.kept[k / 2] = Border<E>::kept(kind_, d, pivot);
      }
      if (k + 2 >= n_) return pivots;

      Panel multipliers;  // v and t
      JRX_UNROLL
      for (int r = 0; r < kRows; ++r) {
        multipliers[r][0] = pinned_vector(front[r][1]);
        multipliers[r][1] = pivot.divide(front[r][0]);
      }
      exchange(front, multipliers, k + 1, source, dropped);
      share(multipliers, source, dropped);
      if (keeps_factors && Tile::across() == 0) keep(multipliers, factors, k);
      update(multipliers, n_ - dropped);
      if constexpr (kAcross > 1) {
        if ((k + 2) % Tile::kStride == 0) tile_.drop_first_vectors(n_ - dropped);
      }
    }
  }

  // The result is the tile times two to the power that this returns. Its column `label(r)` is that
  // of row r.
  JRX_DEVICE int border(const SkewPivots<E>& pivots, BlockMatrix<E> factors) {
    Border<E> border(kind_, pivots);
    JRX_UNROLL
    for (int r = 0; r < kRows; ++r) labels_[r] = (n_ - 1 - labels_[r]) & (kWidth - 1);
    tile_.clear();
    Panel next = {};
    JRX_NO_UNROLL
    for (int k = 0;; k += 2) {
      __syncthreads();
      JRX_UNROLL
      for (int r = 0; r < kRows; ++r) {
        // What follows from a label is not worth a register from step to step.
        labels_[r] = pinned_vector(labels_[r]);
        if (Tile::across() > 0) continue;
        E* const both = lds_.strip.both(labels_[r]);
        both[0] = select(labels_[r] < k, next[r][0], E(0));
        both[1] = select(labels_[r] < k, next[r][1], E(0));
      }
      __syncthreads();
      Panel products = {};  // -X v and -X t
      multiply(products, opaque_scalar(k));
      E v[kRows];
      JRX_UNROLL
      for (int r = 0; r < kRows; ++r) v[r] = *lds_.strip.both(labels_[r]);
      if constexpr (kAcross == 1) __syncthreads();
      Tile::complete(products, parts_);

      // The factors of the next step arrive during the rest of this one.
      JRX_UNROLL
      for (int r = 0; r < kRows; ++r) {
        const E* const own = factors.at(larger(n_ - 4 - k, 0) * n_ + 2 * Tile::row_within(r, n_));
        next[r][0] = own[0], next[r][1] = own[1];
      }
      if (border.rescales()) border.largest = group_reduce<kDown>(border.largest, Larger{});
      border.begin(lds_.kept[(n_ - 2 - k) / 2]);
      E sum = select(Tile::down() == 0, border.corner_start(), E(0));
      Panel columns;
      JRX_UNROLL
      for (int r = 0; r < kRows; ++r) {
        const bool is_old = labels_[r] < k;
        sum = subtract_product(sum, v[r], products[r][1]);
        columns[r][0] = select(is_old, border.first(products[r][1]), E(0));
        columns[r][1] = select(is_old, border.second(products[r][0]), E(0));
      }
      const E corner = border.corner(Tile::total(sum));
      JRX_UNROLL
      for (int r = 0; r < kRows; ++r) {
        columns[r][0] = select(labels_[r] == k + 1, -corner, columns[r][0]);
        columns[r][1] = select(labels_[r] == k, corner, columns[r][1]);
      }
      rescale(border, opaque_scalar(border.rescales() ? k : 0));
      append(columns, k);
      if (k + 2 >= opaque_scalar(n_)) break;
    }
    return border.exponent();
  }

 private:
  // As in gpu/factor/lu.h, a row bids the leading bits of its entry's size. Its lane and its label
  // take the place of the last ones. Returns the label.
  JRX_DEVICE int find_pivot(const Panel& front, int k, E& d) const {
    int bid = INT32_MIN;
    JRX_UNROLL
    for (int r = 0; r < kRows; ++r) {
      const int size = leading_word(magnitude(front[r][0])) & INT32_MAX & -(kDown * kWidth);
      const bool waits = static_cast<unsigned>(labels_[r] - k - 1) < unsigned(n_ - k - 1);
      bid = larger(select(waits, size | labels_[r], INT32_MIN), bid);
    }
    const unsigned winner = group_reduce<kDown>(bid | Tile::down() * kWidth, Larger{});
    const int source = winner % kWidth;
    d = front[0][0];
    JRX_UNROLL
    for (int r = 1; r < kRows; ++r) d = select(labels_[r] == source, front[r][0], d);
    d = shuffle<kDown>(d, winner / kWidth % kDown);
    return source;
  }

  // Exchanges index `target`, whose column is the second in front, with `source`. The threads that
  // had that column then have v.
  JRX_DEVICE void exchange(const Panel& front, Panel& multipliers, int target, int source,
                           int dropped) {
    JRX_UNROLL
    for (int r = 0; r < kRows; ++r) {
      const int label = labels_[r];
      labels_[r] = select(label == source, target, select(label == target, source, label));
    }
    const bool is_odd = source & 1;
    tile_.template change_column<kShift>(source - dropped, [&](int r, E(&pair)[2]) JRX_LAMBDA {
      const E leaving = front[r][1];
      multipliers[r][0] = select(is_odd, pair[1], pair[0]);
      pair[0] = select(is_odd, pair[0], leaving);
      pair[1] = select(is_odd, leaving, pair[1]);
    });
  }

  // The strip gets v and t by the tile's columns. Those of finished rows go to spent columns.
  JRX_DEVICE void share(Panel& multipliers, int source, int dropped) const {
    const auto place = [&](int r) JRX_LAMBDA { return (labels_[r] - dropped) & (kWidth - 1); };
    if (Tile::has_column(source)) {
      JRX_UNROLL
      for (int at = 0; at < 2 * kRows; ++at) {
        lds_.strip.line(at % 2)[place(at / 2)] = multipliers[at / 2][at % 2];
      }
    }
    __syncthreads();
    JRX_UNROLL
    for (int r = 0; kAcross > 1 && r < kRows; ++r) multipliers[r][0] = lds_.strip.line(0)[place(r)];
  }

  // Adds t v^T - v t^T.
  JRX_DEVICE void update(Panel& multipliers, int columns) {
    if constexpr (kShift > 0) update_chunk<kShift>(0, multipliers);
    Tile::template for_chunks<kShift * kChunk>(
        columns, [&](int first) JRX_LAMBDA { update_chunk<0>(first, multipliers); });
  }

  // A term at a time, since a packed multiply-add must wait for the one before it.
  template <int kSpent>
  JRX_DEVICE void update_chunk(int first, Panel& multipliers) {
    E lines[2][2 * kChunk];
    JRX_UNROLL
    for (int r = 0; sizeof(RealOf<E>) == 4 && r < kRows; ++r) Tile::pin_pair(multipliers[r]);
    Tile::read_line(lds_.strip.line(0), first, lines[0]);
    Tile::read_line(lds_.strip.line(1), first, lines[1]);
    JRX_UNROLL
    for (int term = 0; term < 2; ++term) {
      const int shift = term * kShift;
      JRX_UNROLL
      for (int at = kSpent * kRows; at < kChunk * kRows; ++at) {
        const int u = at / kRows, r = at % kRows;
        const E multiplier = select(term == 0, -multipliers[r][1], multipliers[r][0]);
        subtract_multiple(tile_.vectors[first + u - shift][r], tile_.vectors[first + u][r],
                          multiplier, lines[term] + 2 * u);
      }
      tile_.pin_pairs(first + kSpent - shift, kChunk - kSpent);
    }
  }

  JRX_DEVICE void keep(const Panel& multipliers, BlockMatrix<E> factors, int k) const {
    const int down = this_thread() % kDown;
    JRX_UNROLL
    for (int r = 0; r < kRows; ++r) {
      if (down + r * kDown >= n_) continue;
      E* const own = factors.at(k * n_ + 2 * (down + r * kDown));
      own[0] = multipliers[r][0], own[1] = multipliers[r][1];
    }
  }

  JRX_DEVICE void multiply(Panel& products, int columns) {
    Tile::for_chunks(columns, [&](int first) JRX_LAMBDA {
      // Otherwise AMD's compiler keeps half of the floats twice, as the first of a pair.
      tile_.pin_pairs(first);
      JRX_UNROLL
      for (int v = first; v < first + kChunk; ++v) {
        E both[4];
        JRX_UNROLL
        for (int at = 0; at < 4; at += kSlice) {
          Tile::read_slice(lds_.strip.both(Tile::column(v)) + at, both + at);
        }
        JRX_UNROLL
        for (int at = 0; at < 2 * kRows; ++at) {
          const int r = at % kRows, e = at / kRows;
          subtract_multiple(products[r], products[r], tile_.vectors[v][r][e], both + 2 * e);
        }
      }
    });
  }

  JRX_DEVICE void rescale(const Border<E>& border, int columns) {
    Tile::for_chunks(columns, [&](int first) JRX_LAMBDA {
      tile_.change_chunk(first, [&](int v, int r) JRX_LAMBDA {
        E(&pair)[2] = tile_.vectors[v][r];
        pair[0] = border.rescaled(pair[0]), pair[1] = border.rescaled(pair[1]);
      });
    });
  }

  // Columns k and k + 1, and their negatives as rows. So the tile is exactly antisymmetric.
  JRX_DEVICE void append(const Panel& columns, int k) {
    if (Tile::across() == 0) {
      JRX_UNROLL
      for (int at = 0; at < 2 * kRows; ++at) {
        lds_.strip.line(at % 2)[labels_[at / 2]] = -columns[at / 2][at % 2];
      }
    }
    __syncthreads();
    Tile::for_chunks(opaque_scalar(k), [&](int first) JRX_LAMBDA {
      JRX_UNROLL
      for (int r = 0; r < kRows; ++r) {
        if ((labels_[r] & -2) != k) continue;
        E entries[2 * kChunk];
        Tile::read_line(lds_.strip.line(labels_[r] & 1), first, entries);
        JRX_UNROLL
        for (int u = 0; u < kChunk; ++u) {
          E(&pair)[2] = tile_.vectors[first + u][r];
          pair[0] = entries[2 * u], pair[1] = entries[2 * u + 1];
          Tile::pin_pair(pair);
        }
      }
    });
    tile_.change_column(k, [&](int r, E(&pair)[2])
                               JRX_LAMBDA { pair[0] = columns[r][0], pair[1] = columns[r][1]; });
  }

  const int n_;
  const Bordered kind_;
  StepsLds<Tile>& lds_;
  typename Tile::Parts& parts_;
  int labels_[kRows];
  Tile tile_;
};

}  // namespace jrx::gpu::pfaffian
