// Blocked elimination of one matrix a lane, for an order known only at run time.
//
// A few pivots are found at a time. Their rows then stay in registers while the other rows stream
// past, which gives several multiply-adds for each load and store. Every lane pivots on its own; a
// swap visits only the rows that some lane has chosen.
#pragma once

#include "cpu/factor/pivots.h"
#include "numeric/range.h"

namespace jrx::cpu::JRX_ISA {

constexpr int kMaxLaneOrder = 64;

template <class E>
struct LaneMatrix {
  E* entries;
  int n;
  int64_t pitch;
  int sides = 0;  // right-hand sides that follow its columns, and take each step with them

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
    // Of a few lines nearly all are chosen, and visiting every one spares the branch predictor.
    const bool visits_all = n - k <= kLanes<E> && any(sources > line);
    const auto add = [&](int i) {
      line = line + RealOf<E>(1);
      offsets_[count] = (i - k) * line_stride;
      return lanes_[count] = sources == line;
    };
    if (visits_all) {
      for (int i = k + 1; i < n; ++i, ++count) add(i);
    } else {
      for (int i = k + 1; i < n; ++i) count += any(add(i));
    }
    count_ = count;
  }

  // The same for sources that may lie before line k, or outside the matrix.
  JRX_INLINE void plan_anywhere(RealOf<E> sources, int k, int n, int64_t line_stride) {
    const auto line = [](int i) { return RealOf<E>(static_cast<ScalarOf<E>>(i)); };
    if (!any(sources < line(k))) return plan(sources, k, n, line_stride);
    count_ = 0;
    for (int i = 0; i < n; ++i) {
      offsets_[count_] = (i - k) * line_stride;
      lanes_[count_] = sources == line(i);
      count_ += i != k && any(lanes_[count_]);
    }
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

  JRX_INLINE void apply(E* line, int64_t stride, int width) const {
    if (count_ == 0) return;
    constexpr int kWidth = kIsComplex<E> && kVectorRegisters == 16 ? 2 : 4;
    for (; width >= kWidth; width -= kWidth, line += kWidth * stride) apply<kWidth>(line, stride);
    for (; width > 0; --width, line += stride) apply<1>(line, stride);
  }

 private:
  MaskOf<E> lanes_[kLanes<E> + 1];
  int64_t offsets_[kLanes<E> + 1];
  int count_;
};

// One step of the elimination: the kDepth columns from k on. With kKeep it leaves U in the
// matrix, and L unless that has right-hand sides.
template <class E, int kDepth, bool kKeep, class Pivots>
class LanePanel {
  using V = RealOf<E>;
  // The pivot rows of a strip take half of the registers.
  static constexpr int kStrip = kVectorRegisters == 32 && !kIsComplex<E> ? 4 : 2;

 public:
  static void step(LaneMatrix<E> a, V* weights, int k, Pivots& pivots, V* sources) {
    LanePanel panel(a, weights, k);
    JRX_UNROLL
    for (int c = 0; c < kDepth; ++c) sources[k + c] = panel.eliminate_column(c, pivots);
    int j = k + kDepth;
    const int columns = a.n + a.sides;
    for (; j + kStrip <= columns; j += kStrip) panel.template update_strip<kStrip>(j);
    for (; j < columns; ++j) panel.template update_strip<1>(j);
    if (kKeep && a.sides == 0) {
      for (int c = 0; c < kDepth; ++c) panel.swaps_[c].apply(&a(k + c, 0), 1, k);
    }
  }

 private:
  JRX_INLINE LanePanel(LaneMatrix<E> a, V* weights, int k) : a_(a), weights_(weights), k_(k) {}

  template <class Size>
  JRX_INLINE V find_largest(int t, const Size& size_at) const {
    V best = size_at(t), row(static_cast<ScalarOf<E>>(t)), source = row;
    for (int i = t + 1; i < a_.n; ++i) {
      const V size = size_at(i);
      row = row + V(1);
      source = select(size > best, row, source);
      best = larger(size, best);
    }
    return source;
  }

  // Also moves the weight of row t to where that row goes.
  JRX_INLINE V find_pivot(int t) const {
    const auto size = [&](int i) { return magnitude(a_(i, t)); };
    if (kFollowsLapack<Pivots> || !weights_) return find_largest(t, size);
    V heaviest(0), row(static_cast<ScalarOf<E>>(t));
    for (int i = t; i < a_.n; ++i) heaviest = larger(size(i) * weights_[i], heaviest);
    const V source =
        find_largest(t, [&](int i) { return eligible_size(size(i), weights_[i], heaviest); });
    const V leaving = weights_[t];
    for (int i = t + 1; i < a_.n; ++i)
      assign_if(source == (row = row + V(1)), weights_[i], leaving);
    return source;
  }

  // Leaves the multipliers below the pivot, and updates the rest of the panel.
  JRX_INLINE V eliminate_column(int c, Pivots& pivots) {
    const int t = k_ + c;
    const V source = find_pivot(t);
    pivots.negate_if(source > V(static_cast<ScalarOf<E>>(t)));
    swaps_[c].plan(source, t, a_.n, a_.pitch);
    swaps_[c].template apply<kDepth>(&a_(t, k_), 1);
    const auto pivot = pivots.absorb(a_(t, t), !weights_);
    if constexpr (kKeep && !kFollowsLapack<Pivots>) a_(t, t) = pivot.reciprocal;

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

  // Applies the step to kWidth columns.
  template <int kWidth>
  __attribute__((noinline)) void update_strip(int first) const {
    const LaneMatrix<E> a = a_;
    const int k = k_;
    E top[kDepth][kWidth];
    JRX_UNROLL
    for (int c = 0; c < kDepth; ++c) {
      swaps_[c].template apply<kWidth>(&a(k + c, first), 1);
      JRX_UNROLL
      for (int j = 0; j < kWidth; ++j) {
        top[c][j] = a(k + c, first + j);
        JRX_UNROLL
        for (int m = 0; m < kDepth; ++m) {
          if (m < c) top[c][j] = subtract_product(top[c][j], a(k + c, k + m), top[m][j]);
        }
        if constexpr (kKeep) a(k + c, first + j) = top[c][j];
      }
    }
    for (int i = k + kDepth; i < a.n; ++i) {
      E row[kWidth];
      JRX_UNROLL
      for (int j = 0; j < kWidth; ++j) row[j] = a(i, first + j);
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
  V* weights_;
  int k_;
  LaneSwap<E> swaps_[kDepth];
};

// Gaussian elimination. `weights` is null if all matrices are plain, and `sources` gets the row
// that each pivot came from. Calls between_steps(k, depth) before each step.
template <class Pivots, bool kKeep, class E, class Callback>
JRX_INLINE Pivots eliminate(LaneMatrix<E> a, RealOf<E>* weights, RealOf<E>* sources,
                            const Callback& between_steps) {
  constexpr int kDepth = kVectorRegisters == 16 && kIsComplex<E> ? 2 : 4;
  Pivots pivots;
  int k = 0;
  for (; k + kDepth <= a.n; k += kDepth) {
    between_steps(k, kDepth);
    LanePanel<E, kDepth, kKeep, Pivots>::step(a, weights, k, pivots, sources);
  }
  for (; k < a.n; ++k) {
    between_steps(k, 1);
    LanePanel<E, 1, kKeep, Pivots>::step(a, weights, k, pivots, sources);
  }
  return pivots;
}

}  // namespace jrx::cpu::JRX_ISA
