// Blocked elimination of one matrix a lane, for an order known only at run time.
//
// A few pivots are found at a time. Their rows then stay in registers while the other rows stream
// past, which gives several multiply-adds for each load and store. Every lane pivots on its own; a
// swap visits only the rows that some lane has chosen.
#pragma once

#include "cpu/simd.h"
#include "numeric/small_matrix.h"

namespace jrx::cpu::JRX_ISA {

constexpr int kMaxLaneOrder = 64;

template <class E>
struct LaneMatrix {
  E* entries;
  int n;
  int64_t pitch;

  JRX_INLINE int order() const { return n; }
  JRX_INLINE E& operator()(int i, int j) const { return entries[i * pitch + j]; }

  template <class Body>
  JRX_INLINE void for_lines(const Body& body) const {
    for (int i = 0, end = n; i < end; ++i) body(i);
  }
};

// Exchanges line k, a row or a column, with the line that each lane names.
template <class E>
class LaneSwap {
 public:
  JRX_INLINE void plan(RealOf<E> sources, int k, int n, int64_t line_stride) {
    int count = 0;
    RealOf<E> line(static_cast<ScalarOf<E>>(k));
    for (int i = k + 1; i < n; ++i) {
      line = line + RealOf<E>(1);
      const MaskOf<E> lanes = sources == line;
      lanes_[count] = lanes;
      offsets_[count] = (i - k) * line_stride;
      count += any(lanes);
    }
    count_ = count;
  }

  // Swaps kWidth entries, `stride` apart, of which `line` is the first in line k.
  template <int kWidth>
  JRX_INLINE void apply(E* line, int64_t stride) const {
    E leaving[kWidth], arriving[kWidth];
    JRX_UNROLL
    for (int j = 0; j < kWidth; ++j) leaving[j] = arriving[j] = line[j * stride];
    for (int s = 0, count = count_; s < count; ++s) {
      E* const other = line + offsets_[s];
      const MaskOf<E> lanes = lanes_[s];
      JRX_UNROLL
      for (int j = 0; j < kWidth; ++j) {
        arriving[j] = select(lanes, other[j * stride], arriving[j]);
        assign_if(lanes, other[j * stride], leaving[j]);
      }
    }
    JRX_UNROLL
    for (int j = 0; j < kWidth; ++j) line[j * stride] = arriving[j];
  }

 private:
  MaskOf<E> lanes_[kLanes<E> + 1];
  int64_t offsets_[kLanes<E> + 1];
  int count_;
};

// One step of the elimination: the kDepth columns from k on.
template <class E, int kDepth, bool kInvert>
class LanePanel {
  using V = RealOf<E>;
  // The pivot rows of a strip take half of the registers.
  static constexpr int kStrip = kVectorRegisters == 32 && !kIsComplex<E> ? 4 : 2;

 public:
  static void step(LaneMatrix<E> a, int k, Determinant<E>& det, V* sources) {
    LanePanel panel(a, k);
    JRX_UNROLL
    for (int c = 0; c < kDepth; ++c) sources[k + c] = panel.eliminate_column(c, det);
    panel.update_columns(k + kDepth, a.n);
    if constexpr (kInvert) {
      panel.update_columns(0, k);
      panel.template update_strip<kDepth, true>(k);
    }
  }

 private:
  JRX_INLINE LanePanel(LaneMatrix<E> a, int k) : a_(a), k_(k) {}

  JRX_INLINE V find_pivot(int t) const {
    V best = magnitude(a_(t, t)), row(static_cast<ScalarOf<E>>(t)), source = row;
    for (int i = t + 1; i < a_.n; ++i) {
      const V size = magnitude(a_(i, t));
      row = row + V(1);
      source = select(size > best, row, source);
      best = larger(size, best);
    }
    return source;
  }

  // Leaves the multipliers below the pivot, and updates the rest of the panel.
  JRX_INLINE V eliminate_column(int c, Determinant<E>& det) {
    const int t = k_ + c;
    const V source = find_pivot(t);
    det.negate_if(source > V(static_cast<ScalarOf<E>>(t)));
    swaps_[c].plan(source, t, a_.n, a_.pitch);
    swaps_[c].template apply<kDepth>(&a_(t, k_), 1);
    const Pivot<E> pivot = det.absorb(a_(t, t));
    reciprocals_[c] = pivot.reciprocal;

    E top[kDepth];
    JRX_UNROLL
    for (int j = 0; j < kDepth; ++j) top[j] = a_(t, k_ + j);
    for (int i = t + 1; i < a_.n; ++i) {
      E* const row = &a_(i, k_);
      const E multiple = row[c] = pivot.divide(row[c]);
      JRX_UNROLL
      for (int j = 0; j < kDepth; ++j) {
        if (j > c) row[j] = subtract_product(row[j], multiple, top[j]);
      }
    }
    return source;
  }

  JRX_INLINE void update_columns(int begin, int end) const {
    for (; begin + kStrip <= end; begin += kStrip) update_strip<kStrip, false>(begin);
    for (; begin < end; ++begin) update_strip<1, false>(begin);
  }

  // Applies the step to kWidth columns. With kOwn these are the panel's own, which become columns
  // of the inverse: they enter as columns of the identity.
  template <int kWidth, bool kOwn>
  __attribute__((noinline)) void update_strip(int first) const {
    const LaneMatrix<E> a = a_;
    const int k = k_;
    E top[kDepth][kWidth];
    JRX_UNROLL
    for (int c = 0; c < kDepth; ++c) {
      if constexpr (!kOwn) swaps_[c].template apply<kWidth>(&a(k + c, first), 1);
      JRX_UNROLL
      for (int j = 0; j < kWidth; ++j) {
        top[c][j] = kOwn ? E(j == c) : a(k + c, first + j);
        JRX_UNROLL
        for (int m = 0; m < kDepth; ++m) {
          if (m < c) top[c][j] = subtract_product(top[c][j], a(k + c, k + m), top[m][j]);
        }
      }
    }
    update_rows<kWidth, kOwn>(a, k, top, first, k + kDepth, a.n);
    if constexpr (kInvert) {
      JRX_UNROLL
      for (int c = kDepth - 1; c >= 0; --c) {
        JRX_UNROLL
        for (int j = 0; j < kWidth; ++j) {
          JRX_UNROLL
          for (int m = kDepth - 1; m > 0; --m) {
            if (m > c) top[c][j] = subtract_product(top[c][j], a(k + c, k + m), top[m][j]);
          }
          top[c][j] = top[c][j] * reciprocals_[c];
        }
        JRX_UNROLL
        for (int j = 0; j < kWidth; ++j) a(k + c, first + j) = top[c][j];
      }
      update_rows<kWidth, kOwn>(a, k, top, first, 0, k);
    }
  }

  template <int kWidth, bool kOwn>
  JRX_INLINE static void update_rows(LaneMatrix<E> a, int k, const E (&top)[kDepth][kWidth],
                                     int first, int begin, int end) {
    for (int i = begin; i < end; ++i) {
      E row[kWidth];
      JRX_UNROLL
      for (int j = 0; j < kWidth; ++j) row[j] = kOwn ? E(0) : a(i, first + j);
      JRX_UNROLL
      for (int c = 0; c < kDepth; ++c) {
        const E multiple = a(i, k + c);
        JRX_UNROLL
        for (int j = 0; j < kWidth; ++j) row[j] = subtract_product(row[j], multiple, top[c][j]);
      }
      JRX_UNROLL
      for (int j = 0; j < kWidth; ++j) a(i, first + j) = row[j];
    }
  }

  LaneMatrix<E> a_;
  int k_;
  LaneSwap<E> swaps_[kDepth];
  E reciprocals_[kDepth];
};

// As `eliminate` of numeric/small_matrix.h. Calls between_steps(k, depth) before each step.
template <bool kInvert, class E, class Callback>
JRX_INLINE Determinant<E> eliminate(LaneMatrix<E> a, const Callback& between_steps) {
  constexpr int kDepth = kVectorRegisters == 16 && kIsComplex<E> ? 2 : 4;
  Determinant<E> det;
  RealOf<E> sources[kMaxLaneOrder];
  int k = 0;
  for (; k + kDepth <= a.n; k += kDepth) {
    between_steps(k, kDepth);
    LanePanel<E, kDepth, kInvert>::step(a, k, det, sources);
  }
  for (; k < a.n; ++k) {
    between_steps(k, 1);
    LanePanel<E, 1, kInvert>::step(a, k, det, sources);
  }
  if constexpr (kInvert) {
    // Swapping rows of the matrix swapped columns of its inverse.
    for (k = a.n - 2; k >= 0; --k) {
      LaneSwap<E> swap;
      swap.plan(sources[k], k, a.n, 1);
      int i = 0;
      for (; i + 4 <= a.n; i += 4) swap.template apply<4>(&a(i, k), a.pitch);
      for (; i < a.n; ++i) swap.template apply<1>(&a(i, k), a.pitch);
    }
  }
  return det;
}

}  // namespace jrx::cpu::JRX_ISA
