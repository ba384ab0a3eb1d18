// Solves triangular systems whose right-hand sides are the rows of a tile.
//
// The factors stay in global memory, and pass through LDS a strip at a time. Each strip is on its
// way while the one before it is used. Nothing is multiplied by an inverse, so the residual is
// small at any condition; see `invert_factors` of numeric/small_matrix.h.
#pragma once

#include "gpu/factor/tile.h"
#include "numeric/determinant.h"

namespace jrx::gpu {

// `Rows` has n by n factors as gpu/factor/lu.h leaves them, in the order of their pivots. With
// kAsElimination each step rounds as that one's does, which a solve for the rows of U needs.
template <class Tile, class Rows, bool kAsElimination = false>
class Substitution {
  using E = typename Tile::Element;
  using Extent = typename Tile::Extent;
  static constexpr int kDepth = Tile::kDepth, kAcross = Tile::kAcross, kThreads = Tile::kThreads;
  static constexpr int kLines = (Tile::kWidth + kThreads - 1) / kThreads;  // that a thread fetches
  // Code for each vector need not search for its registers, but grows as kVectors squared.
  static constexpr bool kIsUnrolled = Tile::kVectors <= 8;
  // The largest tiles leave no registers for a second strip.
  static constexpr bool kFetchesAhead = kAcross == 1 || sizeof(Tile) <= 512;

 public:
  JRX_DEVICE Substitution(Rows factors, int n, bool transposed, typename Tile::Strip& strip,
                          typename Tile::SharedPanel& solved)
      : factors_(factors), n_(n), transposed_(transposed), strip_(strip), solved_(solved) {
    // Lines outside the matrix repeat its nearest: they reach no unknown.
    JRX_UNROLL
    for (int m = 0; m < kLines; ++m) {
      const unsigned i = smaller(larger(line(m) - Extent(n, n).border, 0), n - 1);
      lines_[m] = factors.entries + (transposed ? i : factors.offset(i));
      reciprocals_[m] = Determinant<E>().absorb(factors(i)[i], false).reciprocal;
    }
  }

  // With the lower triangle of the factors, or of their transpose, if kForward; or else with the
  // upper one. The right-hand sides are zero in the border.
  template <bool kForward>
  JRX_DEVICE void solve(Tile& x) {
    const int columns = Extent(n_, n_).columns;
    if constexpr (kFetchesAhead) fetch(kForward ? 0 : columns - kDepth, 0, Tile::kWidth);
    if constexpr (kIsUnrolled) {
      Tile::for_vectors([&](int step) JRX_LAMBDA {
        const int v = kForward ? step : Tile::kVectors - 1 - step;
        const int panels = smaller(columns / kDepth - v * kAcross, int{kAcross});
        JRX_NO_UNROLL
        for (int done = 0; done < panels; ++done) {
          const int owner = kAcross == 1 ? 0 : kForward ? done : panels - 1 - done;
          solve_panel<kForward>(x, v, owner, columns);
          if constexpr (kAcross == 1) break;
        }
      });
    } else {
      JRX_NO_UNROLL
      for (int done = 0; done < columns; done += kDepth) {
        const unsigned k = kForward ? done : columns - kDepth - done;
        solve_panel<kForward>(x, k / Tile::kStride, k / kDepth % kAcross, opaque_scalar(columns));
      }
    }
  }

 private:
  // The panel that is vector v of the threads `owner` across.
  template <bool kForward>
  JRX_DEVICE void solve_panel(Tile& x, int v, int owner, int columns) {
    const int k = v * Tile::kStride + owner * kDepth;
    const int begin = kForward ? k : 0, end = kForward ? Tile::kWidth : k + kDepth;
    if constexpr (!kFetchesAhead) fetch(k, begin, end);
    __syncthreads();
    stage(k, begin, end, kForward == transposed_);
    __syncthreads();
    const int next = kForward ? k + kDepth : k - kDepth;
    if (kFetchesAhead && next >= 0 && next < columns) fetch(next, begin, end);

    typename Tile::Panel panel;
    if (Tile::across() == owner) {
      Tile::for_vectors([&](int w) JRX_LAMBDA {
        if (w == v || (w == 0 && !kIsUnrolled)) Tile::copy(x.vectors[w], panel);
      });
      solve_corner<kForward>(panel, k);
      Tile::for_vectors([&](int w) JRX_LAMBDA {
        if (w == v) Tile::copy(panel, x.vectors[w]);
      });
      if constexpr (kAcross > 1) solved_.write(panel);
    }
    if constexpr (kAcross > 1) {
      __syncthreads();
      solved_.read(panel);
    }
    Tile::for_vectors([&](int w) JRX_LAMBDA {
      const int place = Tile::across();
      const bool is_left = kForward
                               ? (w > v || (w == v && place > owner)) && Tile::is_used(w, columns)
                               : w < v || (w == v && place < owner);
      if (is_left) x.template update<kAsElimination>(w, w, panel, strip_, [](auto&) {});
    });
  }

  // Into the strip. Its diagonal gets what to multiply by.
  JRX_DEVICE void stage(int k, int begin, int end, bool has_pivots) {
    JRX_UNROLL
    for (int m = 0; m < kLines; ++m) {
      const int i = line(m);
      if (!meets(m, begin, end) || ((m + 1) * kThreads > Tile::kWidth && i >= Tile::kWidth))
        continue;
      JRX_UNROLL
      for (int d = 0; d < kDepth; ++d) strip_.entry(d, i) = fetched_[m][d];
      // In the first panel, the border's zero unknowns must not meet an infinite pivot.
      JRX_NO_UNROLL
      for (int d = k; d < Extent(n_, n_).border; ++d) strip_.entry(d, i) = E(0);
      if (const unsigned d = i - k; meets(m, k, k + kDepth) && d < kDepth) {
        strip_.entry(d, i) = select(has_pivots, reciprocals_[m], E(1));
      }
    }
  }

  template <bool kForward>
  JRX_DEVICE void solve_corner(typename Tile::Panel& x, int k) const {
    JRX_UNROLL
    for (int step = 0; step < kDepth; ++step) {
      const int d = kForward ? step : kDepth - 1 - step;
      E factors[kDepth];
      strip_.at(d, k / kDepth).read(factors);
      JRX_UNROLL
      for (int r = 0; r < Tile::kRows; ++r) {
        x[r][d] = x[r][d] * factors[d];
        JRX_UNROLL
        for (int e = 0; e < kDepth; ++e) {
          if (kForward ? e > d : e < d) x[r][e] = subtract_product(x[r][e], factors[e], x[r][d]);
        }
        pin(x[r]);
      }
    }
  }

  JRX_DEVICE static int line(int m) { return threadIdx.x % kThreads + m * kThreads; }
  JRX_DEVICE static bool meets(int m, int begin, int end) {
    if constexpr (kLines == 1) return true;
    return (m + 1) * kThreads > begin && m * kThreads < end;
  }

  // The panel from column k, in the rows from `begin` to `end` at least.
  JRX_DEVICE void fetch(int k, int begin, int end) {
    k -= Extent(n_, n_).border;
    if (!transposed_ && k >= 0) {
      JRX_UNROLL
      for (int m = 0; m < kLines; ++m) {
        if (meets(m, begin, end)) load_vector(lines_[m] + k, fetched_[m]);
      }
      return;
    }
    JRX_UNROLL
    for (int d = 0; d < kDepth; ++d) {
      const unsigned j = larger(k + d, 0), offset = transposed_ ? factors_.offset(j) : j;
      JRX_UNROLL
      for (int m = 0; m < kLines; ++m) {
        if (meets(m, begin, end)) fetched_[m][d] = lines_[m][offset];
      }
    }
  }

  const Rows factors_;
  const int n_;
  const bool transposed_;
  typename Tile::Strip& strip_;
  typename Tile::SharedPanel& solved_;
  const E* lines_[kLines];
  E reciprocals_[kLines];  // of the pivots on those lines
  E fetched_[kLines][kDepth] = {};
};

}  // namespace jrx::gpu
