// The weights' gradient for few channels a group, straight from memory.
//
// A thread's cell is four taps, for a quad of each array. It walks strips of the coarse array, and
// each quad that it reads there meets four of the fine one. With channels last, lanes run along the
// cells, and with channels first along the strips. The taps of a quad are columns of one table, so
// they share their reads in the first cache.
#pragma once

#include "gpu/conv/strips.h"
#include "gpu/conv/table.h"

namespace jrx::gpu::conv {

// With more taps, the sums of float64 would not fit in registers.
constexpr int cell_taps(int element_bytes) { return element_bytes == sizeof(double) ? 2 : 4; }
constexpr int kGradientStrip = 8;
// The columns of a block. The second leaves 32 lanes for a row of the image.
constexpr int kMaxColumnsLast = 64, kMaxColumnsFirst = 8;

struct DirectWeightsArguments : CellViews {
  Strips strips;
  Divider near_pairs, tap_cells, source_quads, target_quads;
};

template <class T, bool kDepthwise>
class CellSum {
  using A = SumOf<T>;
  static constexpr int kCellTaps = cell_taps(sizeof(T));
  static constexpr int kSums = kDepthwise ? kQuad : kQuad * kQuad;            // for each tap
  static constexpr int kAtOnce = kSums * sizeof(A) > 64 ? kSums / 2 : kSums;  // in LDS

 public:
  static constexpr int kLdsBytes = table_bytes<A>(kAtOnce);

  JRX_DEVICE CellSum(const DirectWeightsArguments& arguments, int cell)
      : a_(arguments), cell_(find_cell(arguments, cell)) {
    JRX_UNROLL
    for (int j = 0; j < kCellTaps; ++j) {
      a_.displace(smaller(cell_.first_tap + j, a_.taps - 1), by_[j]);
      // Hidden, or the compiler folds these products into those of each position.
      tap_offsets_[j] = opaque_vector(a_.source.offset(by_[j]) +
                                      a_.source.channel_offset(cell_.group, cell_.source));
    }
  }

  JRX_DEVICE void add_strip(int instance, int strip) {
    const ArrayView &source = a_.source, &target = a_.target;
    Digits digits{strip};
    int at[kSpace], corner[kSpace];
    JRX_UNROLL
    for (int axis = kX; axis >= kZ; --axis) {
      at[axis] = a_.strips.start(axis, digits);
      corner[axis] = at[axis] * a_.windows[axis].stride;
    }
    const int sample = instance * a_.batch + digits.rest;
    int64_t from = sample * source.sample_stride + source.offset(corner);
    int64_t to = sample * target.sample_stride + target.offset(at) +
                 target.channel_offset(cell_.group, cell_.target);
    int left = kGradientStrip;
    JRX_NO_UNROLL
    do {
      add_position(corner, from, to);
      if (--left == 0) break;  // a step past the last position could overflow
      a_.strips.source.move(corner, from);
      a_.strips.target.move(at, to);
    } while (target.has(at));
  }

  // All threads must call this.
  JRX_DEVICE void store() {
    const DirectWeightsArguments& a = reloaded(a_);
    const auto share = a.find_share();
    const Cell cell = find_cell(a, share.cell);
    a.table.add_rows<kAtOnce>(sums_, share.seat, [&](int i, A total) JRX_LAMBDA {
      const int tap = cell.first_tap + i / kSums, target = cell.target + i % kQuad;
      const int source = kDepthwise ? 0 : cell.source + i % kSums / kQuad;
      if (tap >= a.taps || source >= a.source.channels || target >= a.target.channels) return;
      const int offset = a.weights.offset(share.slot, cell.group, tap, source, target);
      store_any(a.weights.buffer, offset, total);
    });
  }

 private:
  struct Cell {
    int group, source, target, first_tap;
  };

  JRX_DEVICE static Cell find_cell(const DirectWeightsArguments& a, int cell) {
    Digits digits{cell};
    const int near_pair = digits.take(a.near_pairs);
    const int first_tap = digits.take(a.tap_cells) * kCellTaps;
    Digits pair{digits.rest * a.near_pairs.divisor() + near_pair};
    if (kDepthwise) return {0, kQuad * pair.rest, kQuad * pair.rest, first_tap};
    const int source = kQuad * pair.take(a.source_quads),
              target = kQuad * pair.take(a.target_quads);
    return {pair.rest, source, target, first_tap};
  }

  // `source` is the offset of the window's corner, which need not exist.
  JRX_DEVICE void add_position(const int (&corner)[kSpace], int64_t source, int64_t target) {
    int64_t offsets[kCellTaps];
    bool present[kCellTaps];
    JRX_UNROLL
    for (int j = 0; j < kCellTaps; ++j) {
      const int* by = by_[j];
      present[j] = a_.source.has({corner[kZ] + by[kZ], corner[kY] + by[kY], corner[kX] + by[kX]});
      offsets[j] = present[j] ? source + tap_offsets_[j] : 0;
    }
    A factors[1][kQuad], values[kCellTaps][kQuad];
    const int64_t targets[] = {target};
    // Pinned, or the offsets of its channels would be kept through the loops.
    const QuadShape shape = a_.target.quad_at(pinned_vector(cell_.target));
    load_quads<T>(a_.target.buffer.data, targets, shape, factors);
    load_quads<T>(a_.source.buffer.data, offsets, a_.source.quad_at(cell_.source), values);
    zero_absent(present, values);
    JRX_UNROLL
    for (int j = 0; j < kCellTaps; ++j) {
      if constexpr (kDepthwise) {
        add_products(sums_ + j * kSums, values[j], factors[0]);
      } else {
        JRX_UNROLL
        for (int c = 0; c < kQuad; ++c)
          add_scaled(sums_ + j * kSums + c * kQuad, values[j][c], factors[0]);
      }
    }
  }

  const DirectWeightsArguments& a_;
  const Cell cell_;
  int by_[kCellTaps][kSpace];
  int64_t tap_offsets_[kCellTaps];
  A sums_[kCellTaps * kSums] = {};
};

template <class T, bool kDepthwise>
__global__ void JRX_LAUNCH_BOUNDS(kThreads, 3) conv_direct_weights(DirectWeightsArguments a) {
  const auto share = a.find_share();
  CellSum<T, kDepthwise> sum(a, share.cell);
  JRX_NO_UNROLL
  for (int i = share.begin; i < share.end; i += a.table.rows) sum.add_strip(share.instance, i);
  sum.store();
}

template <class T, bool kDepthwise>
struct DirectWeights {
  static Variant<DirectWeightsArguments> variant() {
    return {conv_direct_weights<T, kDepthwise>, CellSum<T, kDepthwise>::kLdsBytes};
  }
};

inline bool try_direct_weights(Job& job) {
  static_assert(kGradientStrip <= kMaxOvershoot);
  const Gather& gather = job.gather;
  Narrower narrow(job.limits.max_index);
  DirectWeightsArguments a{};
  static_cast<Arrays&>(a) = view_problem(job, narrow);
  a.strips = plan_strips(gather, a, kGradientStrip, narrow);
  a.source_quads = narrow.divider(quads_in(a.source.channels));
  a.target_quads = narrow.divider(is_depthwise(gather) ? 1 : quads_in(a.target.channels));
  a.tap_cells = narrow.divider(divide_up(a.taps, cell_taps(size_of(job.problem.dtype))));
  const int64_t pairs = int64_t{a.groups} * a.source_quads.divisor() * a.target_quads.divisor();
  a.near_pairs = narrow.divider(quads_side_by_side(job, pairs));
  const bool along_cells = runs_along_channels(gather);
  const int64_t blocks =
      a.plan_cells(job, pairs * a.tap_cells.divisor(),
                   along_cells ? kMaxColumnsLast : kMaxColumnsFirst, along_cells, narrow);

  const int64_t strips = gather.axes[0].target_size * a.strips.in_a_sample();
  const Work work{blocks, strips, a.table.rows, kGradientStrip};
  return try_gradient(job, pick_variant<DirectWeights>(job), work, a, narrow);
}

}  // namespace jrx::gpu::conv
