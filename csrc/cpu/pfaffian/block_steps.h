// The steps of numeric/skew.h for one matrix, with vectors along its columns. Line j holds column j
// of the upper triangle, and what lies past its diagonal means nothing.
//
// Both directions take a panel of lines at a time, so that most of the work is matrix products.
// Exchanges reach the finished lines too, which leaves one permutation for the end.
#pragma once

#include "cpu/factor/packed_matrix.h"
#include "cpu/factor/products.h"
#include "cpu/ranges.h"
#include "numeric/skew.h"

namespace jrx::cpu::JRX_ISA {

template <class E>
class SkewBlockSteps {
  using T = ScalarOf<E>;
  using V = RealOf<E>;
  using Matrix = PackedMatrix<E>;

 public:
  // The lines of a panel, which are a multiple of any vector's lanes.
  static int depth_for(int n) { return n <= 256 ? 16 : 32; }

  // `partners` has a panel's lines. `places` gets the place that each index has gone to, and has
  // room for as many more.
  SkewBlockSteps(int n, Bordered kind, bool borders, Matrix a, Matrix partners, int* places,
                 const Pool& pool, int workers)
      : n_(n),
        depth_(depth_for(n)),
        kind_(kind),
        borders_(borders),
        a_(a),
        partners_(partners),
        places_(places),
        origins_(places + n),
        pool_(pool),
        workers_(workers) {}

  // Within a panel, a column takes the panel's earlier steps only when its turn has come.
  SkewPivots<E> eliminate() const {
    SkewPivots<E> pivots;
    for (int i = 0; i < n_; ++i) origins_[i] = i;
    for (int top = n_; top > 0;) {
      const int bottom = (top - 1) / depth_ * depth_;
      for (int k = top - 2; k >= bottom; k -= 2) step(k, top, pivots);
      share(bottom / kRows, int64_t{bottom} * bottom * (top - bottom) / 2,
            [&](int block) { update<kRows>(block * kRows, bottom, top); });
      top = bottom;
    }
    for (int i = 0; i < n_; ++i) places_[origins_[i]] = i;
    return pivots;
  }

  // The result is both triangles of `x`, times two to the power that is returned.
  V border(Matrix x, const SkewPivots<E>& pivots) const {
    __builtin_memset(static_cast<void*>(x.packs), 0, sizeof(E) * x.lines_for(n_) * x.pitch);
    Border<E> border(kind_, pivots);
    for (int k = 0, known = 0; k < n_; k += 2) {
      // The entries that are known before a panel serve all of its steps, unless they change.
      if (k % depth_ == 0 && !border.rescales()) multiply_panel(x, known = k);
      const int width = x.width_for(k);
      multiply<2>(x, k, 0, known, known / kLanes<E>, width);
      multiply<2>(x, k, known, k, 0, width);
      append(x, k, border);
    }
    return border.exponent();
  }

 private:
  static constexpr int kRows = kProductRows<E>, kPacks = kProductPacks<E>;

  JRX_INLINE static E get(Matrix m, int line, int i) { return m.broadcast(m.entry(line, i)); }

  JRX_INLINE static void set(Matrix m, int line, int i, E broadcast) {
    assign_if(lane_at<E>(i), m.line(line)[i / kLanes<E>], broadcast);
  }

  // Each entry becomes the other, times `sign`.
  JRX_INLINE static void swap(T* first, T* second, T sign = 1) {
    JRX_UNROLL
    for (int at = 0; at < kParts<E> * kLanes<E>; at += kLanes<E>) {
      const T old = first[at];
      first[at] = sign * second[at];
      second[at] = sign * old;
    }
  }

  // Calls body(unit) for each unit, on as many threads as these multiply-adds repay.
  template <class Body>
  void share(int units, int64_t products, const Body& body) const {
    const auto of_range = [&](int, int64_t begin, int64_t end) {
      for (; begin < end; ++begin) body(static_cast<int>(begin));
    };
    const int64_t cycles = products * kParts<E> * kParts<E> / kLanes<E>;
    const int workers = workers_ == 1 ? 1 : workers_for(cycles, units, pool_);
    workers > 1 ? for_ranges(pool_, workers, units, of_range) : of_range(0, 0, units);
  }

  // Covers the vectors from `begin` to `end` with the widest tiles of `subtract_products`.
  template <int kLines, int kWidth = kPacks, class Scalar>
  JRX_INLINE static void subtract(E* target, const E* source, int64_t pitch, int depth, int begin,
                                  int end, const Scalar& scalar) {
    for (; begin + kWidth <= end; begin += kWidth) {
      subtract_products<kLines, kWidth>(target + begin, source + begin, pitch, depth, scalar);
    }
    if constexpr (kWidth > 1) {
      subtract<kLines, kWidth / 2 + kWidth % 2>(target, source, pitch, depth, begin, end, scalar);
    }
  }

  // Applies the steps whose t and v are the lines from `begin` to `end` to the lines from `first`.
  template <int kLines>
  __attribute__((noinline)) void update(int first, int begin, int end) const {
    const Matrix partners{partners_.line(begin % depth_), a_.pitch};
    subtract<kLines>(a_.line(first), a_.line(begin), a_.pitch, end - begin, 0,
                     a_.width_for(first + kLines - 1),
                     [=](int i, int m) JRX_LAMBDA { return get(partners, m, first + i); });
  }

  JRX_INLINE void step(int k, int top, SkewPivots<E>& pivots) const {
    if (k + 2 < top) update<1>(k + 1, k + 2, top);
    if (const int source = find_pivot(k); source < k) {
      pivots.negate_if(V(0) == V(0));
      exchange(source, k, top);
    }
    if (k + 2 < top) update<1>(k, k + 2, top);

    const E d = get(a_, k + 1, k);
    const Pivot<E> pivot = pivots.absorb(d);
    E *const v = a_.line(k), *const t = a_.line(k + 1);
    E *const of_v = partners_.line(k % depth_), *const of_t = of_v + a_.pitch;
    for (int i = 0; i < a_.width_for(k); ++i) {
      of_v[i] = t[i] = pivot.divide(t[i]);
      of_t[i] = -(v[i] = select(lanes_from<E>(k, i), E(0), v[i]));
    }
    set(a_, k + 1, k, Border<E>::kept(kind_, d, pivot));
  }

  JRX_INLINE int find_pivot(int k) const {
    const E* const last = a_.line(k + 1);
    V best(0), source(0), at = V::lane_indices();
    for (int i = 0; i <= k / kLanes<E>; ++i, at = at + V(kLanes<E>)) {
      const V size = select(lanes_from<E>(k + 1, i), V(0), magnitude(last[i]));
      source = select(size > best, at, source);
      best = larger(size, best);
    }
    return static_cast<int>(largest_lane(select(best == largest_lane(best), source, V(0))).raw[0]);
  }

  JRX_INLINE void exchange(int p, int k, int top) const {
    const Matrix a = a_;
    for (int i = 0; i < a.width_for(p); ++i) {
      const MaskOf<E> kept = lanes_from<E>(p, i);
      const E old = a.line(k)[i];
      a.line(k)[i] = select(kept, old, a.line(p)[i]);
      a.line(p)[i] = old;
    }
    for (int i = p + 1; i < k; ++i) swap(a.entry(i, p), a.entry(k, i), -1);
    for (int part = 0; part < kParts<E>; ++part) a.entry(k, p)[part * kLanes<E>] *= -1;
    for (int j = k + 1, end = borders_ ? n_ : top; j < end; ++j) swap(a.entry(j, p), a.entry(j, k));
    for (int j = k + 2; j < top; ++j) {
      swap(partners_.entry(j % depth_, p), partners_.entry(j % depth_, k));
    }
    JRX_ISA::exchange(origins_[p], origins_[k]);
  }

  // Subtracts X t from line `first` and X v from the next, and so on for kLines. Of X it takes the
  // lines from `begin` to `end`, and the vectors from `left` to `right`.
  template <int kLines>
  __attribute__((noinline)) void multiply(Matrix x, int first, int begin, int end, int left,
                                          int right) const {
    if (begin == end) return;
    const Matrix factors{a_.line(first), a_.pitch};
    subtract<kLines>(x.line(first), x.line(begin), x.pitch, end - begin, left, right,
                     [=](int i, int m) JRX_LAMBDA { return get(factors, i ^ 1, begin + m); });
  }

  void multiply_panel(Matrix x, int known) const {
    const int width = known / kLanes<E>, end = smaller(known + depth_, n_);
    share(divide_up(width, kPacks), int64_t{known} * known * depth_, [&](int strip) {
      const int left = strip * kPacks, right = smaller(left + kPacks, width);
      int first = known;
      for (; first + kRows <= end; first += kRows) multiply<kRows>(x, first, 0, known, left, right);
      if (first < end) multiply<2>(x, first, 0, known, left, right);
    });
  }

  // Turns the products in lines k and k + 1 into columns, and those into rows.
  JRX_INLINE void append(Matrix x, int k, Border<E>& border) const {
    border.largest = largest_lane(border.largest);
    border.begin(get(a_, k + 1, k));
    const int width = x.width_for(k);
    E *const first = x.line(k), *const second = x.line(k + 1);
    E sum = select(lane_at<E>(0), border.corner_start(), E(0));
    for (int i = 0; i < width; ++i) {
      const MaskOf<E> outside = lanes_from<E>(k, i);
      const E product = select(outside, E(0), first[i]);
      sum = subtract_product(sum, a_.line(k)[i], product);
      first[i] = select(outside, E(0), border.first(product));
      second[i] = select(outside, E(0), border.second(second[i]));
    }
    if constexpr (kIsComplex<E>) {
      sum = E(sum_of_lanes(sum.re), sum_of_lanes(sum.im));
    } else {
      sum = sum_of_lanes(sum);
    }
    const E corner = border.corner(sum);
    for (int j = 0; j < k; ++j) {
      for (int i = 0; border.rescales() && i < width; ++i) {
        x.line(j)[i] = border.rescaled(x.line(j)[i]);
      }
      JRX_UNROLL
      for (int at = 0; at < kParts<E> * kLanes<E>; at += kLanes<E>) {
        x.entry(j, k)[at] = -x.entry(k, j)[at];
        x.entry(j, k + 1)[at] = -x.entry(k + 1, j)[at];
      }
    }
    set(x, k + 1, k, corner);
    set(x, k, k + 1, -corner);
  }

  const int n_, depth_;
  const Bordered kind_;
  const bool borders_;
  const Matrix a_;
  const Matrix partners_;  // for each line of the panel, the other factor of its update
  int *const places_, *const origins_;
  const Pool& pool_;
  const int workers_;
};

}  // namespace jrx::cpu::JRX_ISA
