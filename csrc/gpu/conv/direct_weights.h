// The weights' gradient for few channels a group, straight from memory.
//
// A thread keeps a *cell* of the gradient in registers: four taps, for a quad of each array. It
// walks strips of the coarse array, and each quad that it reads there meets four of the fine one.
// A block is a table with a column for each cell and a row for each strip. With channels last,
// lanes run along the cells, and with channels first along the strips. The taps of a quad are
// columns of one block, so they share their reads in the first cache. At the end the rows are added
// in LDS.
#pragma once

#include "gpu/conv/parts.h"
#include "gpu/conv/strips.h"

namespace jrx::gpu::conv {

// With more taps, the sums of float64 would not fit in registers.
constexpr int cell_taps(int element_bytes) { return element_bytes == sizeof(double) ? 2 : 4; }
constexpr int kGradientStrip = 8;
// The columns of a block. The second leaves 32 lanes for a row of the image.
constexpr int kMaxColumnsLast = 64, kMaxColumnsFirst = 8;

struct DirectWeightsArguments : GradientViews {
  Strips strips;
  Divider lanes;  // the columns or the rows, whichever they run along
  Divider cell_blocks, near_pairs, tap_cells, source_quads, target_quads;
  int cells, columns, rows;
  bool along_cells;
  int first_block;
};

// A thread's place in its block's table.
struct Seat {
  int row;        // kThreads if it has no cell
  int top, step;  // the first thread of its column, and the distance to the next
};

template <class T, bool kDepthwise, bool kVectorised>
class CellSum {
  using A = SumOf<T>;
  static constexpr int kCellTaps = cell_taps(sizeof(T));
  static constexpr int kSums = kDepthwise ? kQuad : kQuad * kQuad;  // for each tap

 public:
  static constexpr int kLdsBytes = kSums * kThreads * sizeof(A);

  JRX_DEVICE CellSum(const DirectWeightsArguments& arguments, int cell) : a_(arguments) {
    Digits digits{cell};
    const int near_pair = digits.take(a_.near_pairs);
    first_tap_ = digits.take(a_.tap_cells) * kCellTaps;
    Digits pair{digits.rest * a_.near_pairs.divisor() + near_pair};
    source_ = kQuad * (kDepthwise ? pair.rest : pair.take(a_.source_quads));
    target_ = kDepthwise ? source_ : kQuad * pair.take(a_.target_quads);
    group_ = kDepthwise ? 0 : pair.rest;
    JRX_UNROLL
    for (int j = 0; j < kCellTaps; ++j) {
      a_.displace(smaller(first_tap_ + j, a_.taps - 1), by_[j]);
      // Hidden, or the compiler folds these products into those of each position.
      tap_offsets_[j] =
          opaque_vector(a_.source.offset(by_[j]) + a_.source.channel_offset(group_, source_));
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
    int64_t to =
        sample * target.sample_stride + target.offset(at) + target.channel_offset(group_, target_);
    int left = kGradientStrip;
    JRX_NO_UNROLL
    do {
      add_position(corner, from, to);
      if (--left == 0) break;  // a step past the last position could overflow
      a_.strips.source.move(corner, from);
      a_.strips.target.move(at, to);
    } while (target.has(at));
  }

  // Adds up a column, a tap at a time, and its rows share the stores. All threads must call this.
  JRX_DEVICE void store(int slot, Seat seat) {
    A* const table = reinterpret_cast<A*>(dynamic_lds());
    JRX_NO_UNROLL
    for (int j = 0; j < kCellTaps; ++j) {
      JRX_UNROLL
      for (int i = 0; i < kSums; ++i) table[i * kThreads + threadIdx.x] = sums_[0][i];
      shift_down(sums_);
      __syncthreads();
      if (first_tap_ + j < a_.taps) store_tap(table, slot, first_tap_ + j, seat);
      __syncthreads();
    }
  }

 private:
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
    load_quads<T>(a_.target.buffer.data, targets, a_.target.quad_at<kVectorised>(target_), factors);
    load_quads<T>(a_.source.buffer.data, offsets, a_.source.quad_at<kVectorised>(source_), values);
    zero_absent(present, values);
    JRX_UNROLL
    for (int j = 0; j < kCellTaps; ++j) {
      if constexpr (kDepthwise) {
        add_products(sums_[j], values[j], factors[0]);
      } else {
        JRX_UNROLL
        for (int c = 0; c < kQuad; ++c) add_scaled(&sums_[j][c * kQuad], values[j][c], factors[0]);
      }
    }
  }

  JRX_DEVICE void store_tap(const A* table, int slot, int tap, Seat seat) const {
    JRX_NO_UNROLL
    for (int i = seat.row; i < kSums; i += a_.rows) {
      const int source = kDepthwise ? 0 : source_ + i / kQuad, target = target_ + i % kQuad;
      if (source >= a_.source.channels || target >= a_.target.channels) continue;
      A sum = 0;
      JRX_NO_UNROLL
      for (int r = 0; r < a_.rows; ++r) sum += table[i * kThreads + seat.top + r * seat.step];
      store_any(a_.weights.buffer, a_.weights.offset(slot, group_, tap, source, target), sum);
    }
  }

  const DirectWeightsArguments& a_;
  int group_, source_, target_, first_tap_;
  int by_[kCellTaps][kSpace];
  int64_t tap_offsets_[kCellTaps];
  A sums_[kCellTaps][kSums] = {};
};

template <class T, bool kDepthwise, bool kVectorised>
__global__ void __launch_bounds__(kThreads) conv_direct_weights(DirectWeightsArguments a) {
  const Division lane = a.lanes.divide(threadIdx.x);
  const int column = a.along_cells ? lane.remainder : lane.quotient;
  const int row = a.along_cells ? lane.quotient : lane.remainder;
  Digits block{static_cast<int>(a.first_block + blockIdx.x)};
  const int cell = block.take(a.cell_blocks) * a.columns + column;
  const int slot = opaque_vector(block.rest), begin = a.begin_of(block.take(a.parts));
  const bool has_cell = column < a.columns && row < a.rows && cell < a.cells;

  // Hidden from the compiler, which would otherwise keep their inputs in scalar registers.
  const Seat seat{opaque_vector(has_cell ? row : kThreads),
                  opaque_vector(a.along_cells ? column : column * a.rows),
                  opaque_vector(a.along_cells ? a.columns : 1)};
  const int instance = opaque_vector(block.rest);

  CellSum<T, kDepthwise, kVectorised> sum(a, has_cell ? cell : 0);
  const int end = has_cell ? smaller(begin + a.part_length, a.terms) : 0;
  JRX_NO_UNROLL
  for (int strip = begin + row; strip < end; strip += a.rows) sum.add_strip(instance, strip);
  sum.store(slot, seat);
}

template <class T, bool kDepthwise, bool kVectorised>
struct DirectWeights {
  static Variant<DirectWeightsArguments> variant() {
    return {conv_direct_weights<T, kDepthwise, kVectorised>,
            CellSum<T, kDepthwise, kVectorised>::kLdsBytes};
  }
};

inline bool try_direct_weights(Job& job) {
  static_assert(kGradientStrip <= kMaxOvershoot);
  const Gather& gather = job.gather;
  Narrower narrow(job.limits.max_index);
  DirectWeightsArguments a{};
  static_cast<Views&>(a) = view_problem(job, narrow);
  a.strips = plan_strips(gather, a, kGradientStrip, narrow);
  a.source_quads = narrow.divider(quads_in(a.source.channels));
  a.target_quads = narrow.divider(is_depthwise(gather) ? 1 : quads_in(a.target.channels));
  a.tap_cells = narrow.divider(divide_up(a.taps, cell_taps(size_of(job.problem.dtype))));
  const int64_t pairs = int64_t{a.groups} * a.source_quads.divisor() * a.target_quads.divisor();
  a.near_pairs = narrow.divider(quads_side_by_side(job, pairs));
  a.cells = narrow(pairs * a.tap_cells.divisor());

  a.along_cells = runs_along_channels(gather);
  const int64_t blocks = divide_up(a.cells, a.along_cells ? kMaxColumnsLast : kMaxColumnsFirst);
  a.cell_blocks = narrow.divider(blocks);
  a.columns = static_cast<int>(divide_up(a.cells, blocks));
  a.rows = kThreads / a.columns;
  a.lanes = Divider(a.along_cells ? a.columns : a.rows);
  narrow.require(blocks * a.columns + kThreads);

  const int64_t strips = gather.axes[0].target_size * a.strips.in_a_sample();
  const Work work{job.problem.instances * blocks, strips, a.rows, kGradientStrip};
  const bool vectorised = a.source.vectorised && a.target.vectorised;
  return try_gradient(job, pick_variant<DirectWeights>(job, vectorised), work, a, narrow);
}

}  // namespace jrx::gpu::conv
