// A gather for many channels, as an implicit matrix product for each phase.
//
// A tile's rows are 128 positions of one phase, its columns are channels of the target, and its
// terms are the phase's taps times the source's channels. Two threads fetch for each position, so a
// thread divides once and then only adds. The next panel is on its way from memory while this one
// is multiplied. Blocks that follow each other read the same sources, for other columns and phases.
#pragma once

#include "gpu/conv/panels.h"
#include "gpu/conv/prepare.h"

namespace jrx::gpu::conv {

struct TiledArguments : Views {
  Positions positions;
  Divider column_tiles, row_tiles, group_count;
  int batch, rows;
  int first_block;
};

// What a block sums.
struct Tile {
  PhaseView phases[kSpace];
  int instance, group, first_row, first_column;
};

JRX_DEVICE Tile find_tile(const TiledArguments& a) {
  Tile tile;
  Digits digits{static_cast<int>(a.first_block + blockIdx.x)};
  tile.first_column = digits.take(a.column_tiles) * kTileColumns;
  JRX_UNROLL
  for (int axis = kX; axis >= kZ; --axis) {
    tile.phases[axis] = a.axes[axis].phase(digits.take(a.axes[axis].phases));
  }
  tile.first_row = digits.take(a.row_tiles) * kTileRows;
  tile.group = digits.take(a.group_count);
  tile.instance = digits.rest;
  return tile;
}

// Rows are dealt to the seats in turn, so that neighbouring lanes store neighbouring positions.
JRX_DEVICE int panel_row(int row) {
  return row / kTileColumns * kTileColumns + row % kSide * kQuad + row % kTileColumns / kSide;
}

// One thread's share of the panels: two quads of the source at one position, and one of weights.
template <class T>
class TileFetcher {
  using A = SumOf<T>;
  static constexpr int kQuads = kPanelDepth / kQuad * kTileRows / kThreads;

 public:
  // Microkernels each row's offset in the target in `targets`, or -1 if it has none.
  JRX_DEVICE TileFetcher(const TiledArguments& arguments, const Tile& tile, int64_t* targets)
      : a_(arguments), tile_(tile) {
    const bool along_channels = a_.source.channel_stride == 1;
    const int row = along_channels ? threadIdx.x / kQuads : threadIdx.x % kTileRows;
    first_term_ =
        kQuads * kQuad * (along_channels ? threadIdx.x % kQuads : threadIdx.x / kTileRows);
    row_ = panel_row(row);

    int at[kSpace];
    const int position = smaller(tile.first_row + row, a_.rows - 1);
    const int sample = tile.instance * a_.batch + a_.positions.locate(position, at);
    JRX_UNROLL
    for (int axis = kZ; axis <= kX; ++axis) {
      corner_[axis] = tile.phases[axis].source + at[axis] * a_.axes[axis].source_step;
      at[axis] = tile.phases[axis].target + at[axis] * a_.axes[axis].target_step.divisor();
    }
    origin_ = sample * a_.source.sample_stride + a_.source.channel_offset(tile.group, 0);
    if (first_term_ == 0) {
      const bool exists = tile.first_row + row < a_.rows && a_.target.has(at);
      targets[row_] = exists ? sample * a_.target.sample_stride + a_.target.offset(at) : -1;
    }

    const int last_quad = (a_.target.channels - 1) / kQuad * kQuad;
    const int column = smaller(tile.first_column + seat_.channel * kQuad, last_quad);
    weights_ = a_.weights.offset(tile.instance, tile.group, 0, 0, column);
    columns_left_ = a_.target.channels - column;
  }

  JRX_DEVICE bool has_more() const { return taps_[kZ] < tile_.phases[kZ].taps; }

  // Starts the loads of the next panel.
  JRX_DEVICE void fetch() {
    const ArrayView& source = a_.source;
    int at[kSpace], tap[kSpace];
    JRX_UNROLL
    for (int axis = kZ; axis <= kX; ++axis) {
      at[axis] = corner_[axis] + taps_[axis] * a_.axes[axis].reach;
      tap[axis] = a_.axes[axis].tap(tile_.phases[axis], taps_[axis]);
    }
    const bool present = source.has(at);
    const int64_t position = present ? origin_ + source.offset(at) : 0;
    JRX_UNROLL
    for (int q = 0; q < kQuads; ++q) {
      const int wanted = channel_ + first_term_ + q * kQuad;
      const int channel = wanted < source.channels ? wanted : 0;
      const int64_t offsets[] = {position + source.channel_offset(0, channel)};
      load_quads<T>(source.buffer.data, offsets, source.quad_at(channel), values_[q]);
    }
    values_left_ = present ? source.channels - channel_ - first_term_ : 0;

    const WeightsView& weights = a_.weights;
    has_factors_ = channel_ + seat_.position < source.channels;
    const int channel = has_factors_ ? channel_ + seat_.position : 0;
    const int offsets[] = {weights_ + a_.tap(tap[kZ], tap[kY], tap[kX]) * weights.tap_stride +
                           channel * weights.source_stride};
    load_quads<T>(weights.buffer.data, offsets,
                  {weights.target_stride, columns_left_, weights.vectorised}, factors_);
    advance();
  }

  // Terms past the last channel are zero on both sides.
  JRX_DEVICE void write_panels() {
    JRX_UNROLL
    for (int i = 0; i < kQuads * kQuad; ++i) {
      const A value = values_[i / kQuad][0][i % kQuad];
      Panels<A>::rows(first_term_ + i)[row_] = i < values_left_ ? value : A{0};
    }
    zero_absent({has_factors_}, factors_);
    write_vectorised(Panels<A>::columns(seat_.position) + seat_.channel * kQuad, factors_[0]);
  }

 private:
  JRX_DEVICE void advance() {
    if ((channel_ += kPanelDepth) < a_.source.channels) return;
    channel_ = 0;
    if (++taps_[kX] < tile_.phases[kX].taps) return;
    taps_[kX] = 0;
    if (++taps_[kY] < tile_.phases[kY].taps) return;
    taps_[kY] = 0;
    ++taps_[kZ];
  }

  const TiledArguments& a_;
  const Tile& tile_;
  const Seat seat_ = take_seat(true);  // for the weights, whose `position` is a term
  int row_, first_term_, corner_[kSpace], weights_, columns_left_;
  int64_t origin_;

  int taps_[kSpace] = {}, channel_ = 0;  // of the next panel

  A values_[kQuads][1][kQuad], factors_[1][kQuad];
  int values_left_;
  bool has_factors_;
};

template <class T>
__global__ void __launch_bounds__(kThreads) conv_tiled(TiledArguments a) {
  using A = SumOf<T>;
  int64_t* const targets = reinterpret_cast<int64_t*>(dynamic_lds() + Panels<A>::kLdsBytes);
  const Tile tile = find_tile(a);
  const Seat seat = take_seat(a.target.channel_stride == 1);
  const int column = tile.first_column + seat.channel * kQuad;
  const bool has_sums = column < a.target.channels && tile.first_row + seat.position < a.rows;

  A sums[kSeatRows][kQuad] = {};
  TileFetcher<T> fetcher(a, tile, targets);
  JRX_NO_UNROLL
  for (bool has_panels = false;; has_panels = true) {
    const bool has_more = fetcher.has_more();
    if (has_more) fetcher.fetch();
    if (has_panels && has_sums) Panels<A>::multiply(seat.position, seat.channel, sums);
    if (!has_more) break;
    __syncthreads();
    fetcher.write_panels();
    __syncthreads();
  }

  if (!has_sums) return;
  const int64_t first = a.target.channel_offset(tile.group, column);
  JRX_NO_UNROLL
  for (int i = 0; i < kSeatRows; ++i) {
    const int64_t row = targets[Panels<A>::row_of(seat.position, i / kQuad) + i % kQuad];
    if (row >= 0) store_quad<T>(a.target.buffer, first + row, a.target.quad_at(column), sums[0]);
    shift_down(sums);
  }
}

inline bool try_tiled(Job& job) {
  Narrower narrow(job.limits.max_index);
  TiledArguments a{};
  static_cast<Views&>(a) = view_problem(job, narrow);
  a.positions = plan_positions(job.gather, narrow);
  a.batch = narrow(job.gather.axes[0].target_size);
  a.rows = narrow(a.batch * a.positions.in_a_sample());
  a.column_tiles = narrow.divider(divide_up(a.target.channels, kTileColumns));
  a.row_tiles = narrow.divider(divide_up(a.rows, kTileRows));
  a.group_count = narrow.divider(a.groups);
  narrow.require(int64_t{a.rows} + kTileRows);

  int64_t blocks = job.problem.instances;
  for (const Divider& radix : {a.column_tiles, a.row_tiles, a.group_count, a.axes[kZ].phases,
                               a.axes[kY].phases, a.axes[kX].phases}) {
    blocks = narrow(blocks * radix.divisor());
  }
  if (!narrow.all_fit()) return false;

  clear_gaps(job);
  a.weights = pack_weights(job, a);
  const auto variant = job.visit_type([](auto type) {
    using T = decltype(type);
    constexpr int kLdsBytes = Panels<SumOf<T>>::kLdsBytes + kTileRows * sizeof(int64_t);
    return Variant<TiledArguments>{conv_tiled<T>, kLdsBytes};
  });
  job.run(variant, blocks, a);
  return true;
}

}  // namespace jrx::gpu::conv
