// The weights' gradient for many channels, as an implicit matrix product.
//
// A tile's rows are the taps times the fine array's channels, its columns are channels of the
// coarse array, and its terms are that array's positions. For each panel a thread locates one
// position, and fetches there one quad of columns and two of rows, whose taps never change. The
// next panel is on its way from memory while this one is multiplied.
#pragma once

#include "gpu/conv/panels.h"
#include "gpu/conv/parts.h"

namespace jrx::gpu::conv {

struct TiledWeightsArguments : GradientViews {
  Positions positions;
  Divider column_tiles, row_tiles, group_count, source_quads;
  bool along_channels;
  int first_block;
};

template <class T>
class GradientTile {
  using A = SumOf<T>;

 public:
  JRX_DEVICE GradientTile(const TiledWeightsArguments& arguments, Digits& block)
      : a_(arguments), seat_(take_seat(a_.along_channels)) {
    first_column_ = block.take(a_.column_tiles) * kTileColumns;
    const int first_quad = block.take(a_.row_tiles) * kRowQuads * kSide + seat_.channel;
    group_ = block.take(a_.group_count);
    JRX_UNROLL
    for (int q = 0; q < kRowQuads; ++q) {
      const Division row = a_.source_quads.divide(first_quad + q * kSide);
      taps_[q] = row.quotient;
      sources_[q] = row.remainder * kQuad;
      a_.displace(smaller(taps_[q], a_.taps - 1), by_[q]);
    }
  }

  // Starts the loads of a panel. Its terms from `end` on are zero on both sides.
  JRX_DEVICE void fetch(int instance, int first, int end) {
    const ArrayView &source = a_.source, &target = a_.target;
    int at[kSpace];
    const int position = first + seat_.position;
    const int sample = instance * a_.batch + a_.positions.locate(smaller(position, end - 1), at);
    has_factors_[0] = position < end;

    const int wanted = first_column_ + seat_.channel * kQuad;
    const int column = wanted < target.channels ? wanted : 0;
    const int64_t targets[] = {sample * target.sample_stride + target.offset(at) +
                               target.channel_offset(group_, column)};
    load_quads<T>(target.buffer.data, targets, target.quad_at(column), factors_);
    JRX_UNROLL
    for (int q = 0; q < kRowQuads; ++q) {
      int from[kSpace];
      JRX_UNROLL
      for (int axis = kZ; axis <= kX; ++axis) {
        from[axis] = at[axis] * a_.windows[axis].stride + by_[q][axis];
      }
      has_values_[q][0] = position < end && source.has(from);
      const int64_t offset = sample * source.sample_stride + source.offset(from) +
                             source.channel_offset(group_, sources_[q]);
      const int64_t sources[] = {has_values_[q][0] ? offset : 0};
      load_quads<T>(source.buffer.data, sources, source.quad_at(sources_[q]), values_[q]);
    }
  }

  JRX_DEVICE void write_panels() {
    zero_absent(has_factors_, factors_);
    write_vectorised(Panels<A>::columns(seat_.position) + seat_.channel * kQuad, factors_[0]);
    JRX_UNROLL
    for (int q = 0; q < kRowQuads; ++q) {
      zero_absent(has_values_[q], values_[q]);
      write_vectorised(Panels<A>::rows(seat_.position) + Panels<A>::row_of(seat_.channel, q),
                       values_[q][0]);
    }
  }

  // A thread sums the rows that it fetches.
  JRX_DEVICE void multiply() {
    if (has_sums()) Panels<A>::multiply(seat_.channel, seat_.position, sums_);
  }

  JRX_DEVICE void store(int slot) {
    if (!has_sums()) return;
    const WeightsView& weights = a_.weights;
    const QuadShape shape{weights.target_stride, a_.target.channels - own_column(), false};
    JRX_UNROLL
    for (int q = 0; q < kRowQuads; ++q) {
      JRX_NO_UNROLL
      for (int source = sources_[q]; source < sources_[q] + kQuad; ++source) {
        if (taps_[q] < a_.taps && source < a_.source.channels) {
          const int offset = weights.offset(slot, group_, taps_[q], source, own_column());
          store_quad<T>(weights.buffer, offset, shape, sums_[0]);
        }
        shift_down(sums_);
      }
    }
  }

 private:
  JRX_DEVICE int own_column() const { return first_column_ + seat_.position * kQuad; }
  JRX_DEVICE bool has_sums() const {
    return own_column() < a_.target.channels && taps_[0] < a_.taps;
  }

  const TiledWeightsArguments& a_;
  const Seat seat_;
  int group_, first_column_;
  int taps_[kRowQuads], sources_[kRowQuads], by_[kRowQuads][kSpace];

  A values_[kRowQuads][1][kQuad], factors_[1][kQuad];
  bool has_values_[kRowQuads][1], has_factors_[1];
  A sums_[kSeatRows][kQuad] = {};
};

template <class T>
__global__ void __launch_bounds__(kThreads) conv_tiled_weights(TiledWeightsArguments a) {
  Digits block{static_cast<int>(a.first_block + blockIdx.x)};
  GradientTile<T> tile(a, block);
  const int slot = block.rest, begin = a.begin_of(block.take(a.parts));
  const int end = smaller(begin + a.part_length, a.terms);
  JRX_NO_UNROLL
  for (int first = begin;; first += kPanelDepth) {
    if (first < end) tile.fetch(block.rest, first, end);
    if (first > begin) tile.multiply();
    if (first >= end) break;
    __syncthreads();
    tile.write_panels();
    __syncthreads();
  }
  tile.store(slot);
}

inline bool try_tiled_weights(Job& job) {
  Narrower narrow(job.limits.max_index);
  TiledWeightsArguments a{};
  static_cast<Views&>(a) = view_problem(job, narrow);
  a.positions = plan_positions(job.gather, narrow);
  a.source_quads = narrow.divider(quads_in(a.source.channels));
  const int64_t row_quads = int64_t{a.taps} * a.source_quads.divisor();
  a.column_tiles = narrow.divider(divide_up(a.target.channels, kTileColumns));
  a.row_tiles = narrow.divider(divide_up(row_quads, kRowQuads * kSide));
  a.group_count = narrow.divider(a.groups);
  a.along_channels = runs_along_channels(job.gather);

  const int64_t blocks =
      job.problem.instances * a.groups * a.row_tiles.divisor() * a.column_tiles.divisor();
  const int64_t positions = job.gather.axes[0].target_size * a.positions.in_a_sample();
  const auto variant = job.visit_type([](auto type) {
    using T = decltype(type);
    return Variant<TiledWeightsArguments>{conv_tiled_weights<T>, Panels<SumOf<T>>::kLdsBytes};
  });
  return try_gradient(job, variant, {blocks, positions, kPanelDepth, kPanelDepth}, a, narrow);
}

}  // namespace jrx::gpu::conv
