// Blocked elimination with vectors along the rows of one matrix.
//
// Each step copies a panel of columns into a transposed buffer, where the pivot search and the
// multipliers run along vectors too. The rest of the matrix then gets a register-tiled product that
// broadcasts straight from that buffer. Every entry takes its updates in the order of the pivots,
// whichever loop applies them, so equal rows stay equal and threads do not change the bits.
#pragma once

#include "cpu/factor/packed_matrix.h"
#include "cpu/factor/pivots.h"
#include "cpu/factor/products.h"
#include "cpu/ranges.h"

namespace jrx::cpu::JRX_ISA {

template <class E, class Pivots>
class BlockElimination {
  using T = ScalarOf<E>;
  using V = RealOf<E>;

  static constexpr int kTileRows = kProductRows<E>, kTilePacks = kProductPacks<E>;
  // The panel in turn takes this many steps in one pass. Their pivot rows share a vector.
  static constexpr int kInnerDepth = kLanes<E> < 4 ? kLanes<E> : 4;

 public:
  static constexpr int kMaxDepth = 64;

  // Wider panels save passes over the matrix, and cost more to factor.
  static constexpr int depth_for(int n) { return n <= 192 ? 16 : n <= 768 ? 32 : kMaxDepth; }

  // `panel` has depth_for(n) lines. It, `a` and the rows' `weights` are padded to `width` vectors.
  // A plain matrix has no weights. With `keep`, the factors are left in `a`.
  BlockElimination(int n, bool keep, PackedMatrix<E> a, PackedMatrix<E> panel, T* weights)
      : n_(n),
        width_(divide_up(n, kLanes<E>)),
        keep_(keep),
        a_(a),
        panel_(panel),
        weights_(weights) {}

  // Row i changed places with row sources[i], and row i of the factors is row origins[i] of the
  // matrix.
  Pivots run(int* sources, int* origins, const Pool& pool, int workers) {
    Pivots pivots;
    for (int i = 0; i < n_; ++i) origins[i] = i;
    for (k_ = 0; k_ < n_; k_ += depth_) {
      depth_ = smaller(depth_for(n_), n_ - k_);
      copy_panel();
      for (int first = 0; first < depth_; first += kInnerDepth) {
        const int end = smaller(first + kInnerDepth, depth_);
        for (int c = first; c < end; ++c) {
          const int source = sources[k_ + c] = eliminate_column(c, end, pivots);
          exchange(origins[k_ + c], origins[source]);
        }
        update_panel(first);
      }
      if (keep_) return_panel();

      const int first = end_pack();
      const int64_t strips = divide_up(width_ - first, kTilePacks);
      const auto update = [&](int, int64_t begin, int64_t end) {
        for (; begin < end; ++begin) update_strip<kTilePacks>(first + begin * kTilePacks);
      };
      if (workers == 1 || strips <= 1) {
        update(0, 0, strips);
      } else {
        for_ranges(pool, workers, strips, update);
      }
    }
    return pivots;
  }

 private:
  int begin_pack() const { return k_ / kLanes<E>; }
  int end_pack() const { return divide_up(k_ + depth_, kLanes<E>); }

  void copy_panel() const {
    for (int down = begin_pack(); down < width_; ++down) {
      for (int pack = begin_pack(); pack < end_pack(); ++pack) {
        E* const target = panel_.line(pack * kLanes<E> - k_) + down;
        const int64_t pitch = panel_.pitch;
        transpose_square(a_, down * kLanes<E>, pack,
                         [=](int lane, E column) { target[lane * pitch] = column; });
      }
    }
  }

  void return_panel() const {
    for (int down = begin_pack(); down < width_; ++down) {
      for (int pack = begin_pack(); pack < end_pack(); ++pack) {
        E* const target = a_.line(down * kLanes<E>) + pack;
        const int64_t pitch = a_.pitch;
        transpose_square(panel_, pack * kLanes<E> - k_, down,
                         [=](int lane, E row) { target[lane * pitch] = row; });
      }
    }
    for (int c = 0; c < depth_ && !kFollowsLapack<Pivots>; ++c) {
      assign_if(lane_at<E>(c), a_.line(k_ + c)[(k_ + c) / kLanes<E>], reciprocals_[c]);
    }
  }

  // Also moves the weight of row t to where that row goes.
  JRX_INLINE int find_pivot(const E* column, int t) const {
    const auto size = [&](int pack) { return magnitude(column[pack]); };
    if constexpr (kFollowsLapack<Pivots>) return find_first_largest(t, size);
    if (!weights_) return find_largest(t, size);
    const auto weight = [&](int pack) { return V::load(weights_ + pack * kLanes<E>); };
    const int first = t / kLanes<E>;
    V heaviest = select(lanes_from<E>(t, first), size(first) * weight(first), V(0));
    for (int pack = first + 1; pack < width_; ++pack) {
      heaviest = larger(size(pack) * weight(pack), heaviest);
    }
    heaviest = largest_lane(heaviest);
    const int p = find_largest(
        t, [&](int pack) { return eligible_size(size(pack), weight(pack), heaviest); });
    weights_[p] = weights_[t];
    return p;
  }

  // The first row with the largest size, from row t down.
  template <class Size>
  JRX_INLINE int find_first_largest(int t, const Size& size) const {
    const int first = t / kLanes<E>;
    V rows = V::lane_indices() + V(static_cast<T>(first * kLanes<E>)), best_rows = rows;
    V best = select(lanes_from<E>(t, first), larger(size(first), V(0)), V(-1));
    for (int pack = first + 1; pack < width_; ++pack) {
      rows = rows + V(kLanes<E>);
      best_rows = select(size(pack) > best, rows, best_rows);
      best = larger(size(pack), best);
    }
    const V earliest = select(best == largest_lane(best), -best_rows, -infinity<V>());
    return -static_cast<int>(largest_lane(earliest).raw[0]);
  }

  // The same to within the last bits of the sizes, in less time. Rows ride in the lowest bits of
  // the sizes, so that one maximum finds both; the first of near-equal entries wins.
  template <class Size>
  JRX_INLINE int find_largest(int t, const Size& size) const {
    using Bits = typename Format<T>::Bits;
    const Bits low = ~0u >> __builtin_clz(width_ * kLanes<E>);
    const int first = t / kLanes<E>;
    auto labels = low - first * kLanes<E> - ((V::lane_indices() + V(kUnitUlp<T>)).bits() & low);
    const auto key = [&](int pack) { return V::from_bits((size(pack).bits() & ~low) | labels); };
    V best = select(lanes_from<E>(t, first), key(first), V(0));
    for (int pack = first + 1; pack < width_; ++pack) {
      labels -= kLanes<E>;
      best = larger(key(pack), best);
    }
    const int row = static_cast<int>(low - (largest_lane(best).bits()[0] & low));
    return row >= t && row < n_ ? row : t;  // anything goes for a column of zeros or NaNs
  }

  // Within the panel by masks, because a vector load has to wait long for a scalar store.
  JRX_INLINE void swap_rows(int t, int p) const {
    const PackedMatrix<E> panel = panel_;
    const MaskOf<E> at_t = lane_at<E>(t), at_p = lane_at<E>(p);
    const unsigned t_pack = unsigned(t) / kLanes<E>, p_pack = unsigned(p) / kLanes<E>;
    for (int c = 0, depth = depth_; c < depth; ++c) {
      const E down = panel.broadcast(panel.entry(c, t)), up = panel.broadcast(panel.entry(c, p));
      E* const column = panel.line(c);
      assign_if(at_t, column[t_pack], up);
      assign_if(at_p, column[p_pack], down);
    }
    E* const upper = a_.line(t);
    E* const lower = a_.line(p);
    for (int j = keep_ ? 0 : end_pack(), end = width_; j < end; ++j) exchange(upper[j], lower[j]);
  }

  // Leaves the multipliers below the pivot, and updates the panel's columns up to `end`. Returns
  // the row that the pivot came from.
  JRX_INLINE int eliminate_column(int c, int end, Pivots& pivots) {
    const PackedMatrix<E> panel = panel_;
    const int t = k_ + c, width = width_;
    E* const column = panel.line(c);
    const int p = find_pivot(column, t);
    const auto pivot = pivots.absorb(panel.broadcast(panel.entry(c, p)), !weights_);
    if constexpr (!kFollowsLapack<Pivots>) reciprocals_[c] = pivot.reciprocal;
    pivots.negate_if(V(static_cast<T>(p)) > V(static_cast<T>(t)));
    swap_rows(t, p);

    const int first = t / kLanes<E>;
    const MaskOf<E> below = lanes_from<E>(t + 1, first);
    const E head = select(below, pivot.divide(column[first]), E(0));
    column[first] = select(below, head, column[first]);
    for (int pack = first + 1; pack < width; ++pack) column[pack] = pivot.divide(column[pack]);
    for (int j = c + 1; j < end; ++j) {
      E* const other = panel.line(j);
      const E top = panel.broadcast(panel.entry(j, t));
      other[first] = subtract_product(other[first], head, top);
      for (int pack = first + 1; pack < width; ++pack) {
        other[pack] = subtract_product(other[pack], column[pack], top);
      }
    }
    return p;
  }

  // Applies the kInnerDepth steps from column c to the rest of the panel.
  JRX_INLINE void update_panel(int c) const {
    const PackedMatrix<E> panel = panel_;
    const int t = k_ + c, first = t / kLanes<E>, width = width_, depth = depth_;
    if (c + kInnerDepth >= depth) return;
    for (int m = 0; m < kInnerDepth; ++m) {
      const E head = select(lanes_from<E>(t + m + 1, first), panel.line(c + m)[first], E(0));
      for (int j = c + kInnerDepth; j < depth; ++j) {
        E& other = panel.line(j)[first];
        other = subtract_product(other, head, panel.broadcast(panel.entry(j, t + m)));
      }
    }
    for (int j = c + kInnerDepth; j < depth && first + 1 < width; ++j) {
      E tops[kInnerDepth];
      JRX_UNROLL
      for (int m = 0; m < kInnerDepth; ++m) tops[m] = panel.broadcast(panel.entry(j, t) + m);
      for (int pack = first + 1; pack < width; ++pack) {
        E other = panel.line(j)[pack];
        JRX_UNROLL
        for (int m = 0; m < kInnerDepth; ++m) {
          other = subtract_product(other, panel.line(c + m)[pack], tops[m]);
        }
        panel.line(j)[pack] = other;
      }
    }
  }

  // Subtracts the pivot rows from `begin` to `end` from kRows rows, in kPacks vectors.
  template <int kRows, int kPacks>
  JRX_INLINE void subtract_pivot_rows(int row, int pack, int begin, int end) const {
    const T* const multipliers = panel_.entry(begin, row);
    const int64_t stride = panel_.pitch * kLanes<E> * kParts<E>;
    subtract_products<kRows, kPacks>(
        a_.line(row) + pack, a_.line(k_ + begin) + pack, a_.pitch, end - begin,
        [=](int i, int m) { return PackedMatrix<E>::broadcast(multipliers + m * stride + i); });
  }

  template <int kPacks>
  __attribute__((noinline)) void update_rows(int pack, int begin, int end) const {
    for (int row = begin; row < end; row += kTileRows) {
      JRX_UNROLL
      for (int i = 0; i < kTileRows; ++i) {
        const char* const next = reinterpret_cast<const char*>(a_.line(row + kTileRows + i) + pack);
        JRX_UNROLL
        for (unsigned at = 0; at < kPacks * sizeof(E); at += 64) __builtin_prefetch(next + at, 1);
      }
      subtract_pivot_rows<kTileRows, kPacks>(row, pack, 0, depth_);
    }
  }

  template <int kPacks>
  void update_strip(int pack) const {
    if constexpr (kPacks > 1) {
      if (pack + kPacks > width_) return update_strip<kPacks - 1>(pack);
    }
    for (int c = 1; c < depth_; ++c) subtract_pivot_rows<1, kPacks>(k_ + c, pack, 0, c);
    update_rows<kPacks>(pack, k_ + depth_, n_);
  }

  const int n_;
  const int width_;  // vectors in a row or column
  const bool keep_;
  const PackedMatrix<E> a_;
  const PackedMatrix<E> panel_;
  T* const weights_;
  int k_ = 0;      // the panel's first column
  int depth_ = 0;  // its number of columns
  E reciprocals_[kMaxDepth];
};

}  // namespace jrx::cpu::JRX_ISA
