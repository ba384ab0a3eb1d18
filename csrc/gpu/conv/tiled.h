// A gather for many channels, as an implicit matrix product for each phase.
//
// A tile's rows are positions of one phase, its columns are channels of the target, and its terms
// are the phase's taps times the source's channels. A thread fetches for the same four positions
// throughout, so it divides once and then only adds. The next panel is on its way from memory while
// this one is multiplied. Blocks that follow each other read the same sources, for other columns
// and phases.
#pragma once

#include <utility>

#include "gpu/conv/panels.h"
#include "gpu/conv/prepare.h"

namespace jrx::gpu::conv {

struct TiledArguments : Views {
  Positions positions;
  Divider column_tiles, row_tiles, group_count;
  int batch, rows;
  bool source_has_vectors, allows_tf32;
  int first_block;
};

// What a block sums.
struct Tile {
  PhaseView phases[kSpace];
  int instance, group, first_row, first_column;
};

JRX_LONG_DEVICE Tile find_tile(const TiledArguments& a, int columns) {
  Tile tile;
  Digits digits{static_cast<int>(a.first_block + blockIdx.x)};
  tile.first_column = digits.take(a.column_tiles) * columns;
  JRX_UNROLL
  for (int axis = kX; axis >= kZ; --axis) {
    tile.phases[axis] = a.axes[axis].phase(digits.take(a.axes[axis].phases));
  }
  tile.first_row = digits.take(a.row_tiles) * kTileRows;
  tile.group = digits.take(a.group_count);
  tile.instance = digits.rest;
  return tile;
}

// One thread's share of a panel: the same vector of a line in each band of rows, and of a column's.
template <class T>
class TileFetcher {
 public:
  JRX_LONG_DEVICE TileFetcher(const TiledArguments& arguments, const Tile& tile)
      : a_(arguments), tile_(tile) {
    const ArrayView& source = a_.source;
    const bool along_channels = source.channel_stride == 1;
    row_ = along_channels ? threadIdx.x / kLineVectors : threadIdx.x % kBandRows;
    vector_ = along_channels ? threadIdx.x % kLineVectors : threadIdx.x / kBandRows;
    JRX_UNROLL
    for (int i = 0; i < kBands; ++i) {
      int at[kSpace];
      const int position = smaller(tile.first_row + i * kBandRows + row_, a_.rows - 1);
      const int sample = tile.instance * a_.batch + a_.positions.locate(position, at);
      JRX_UNROLL
      for (int axis = kZ; axis <= kX; ++axis) {
        corners_[i][axis] = tile.phases[axis].source + at[axis] * a_.axes[axis].source_step;
      }
      origins_[i] = opaque_vector(sample * source.sample_stride + source.offset(corners_[i]) +
                                  source.channel_offset(tile.group, 0));
    }
    const int target = smaller(tile.first_column + column(), a_.target.channels - 1);
    weights_ = opaque_vector(a_.weights.offset(tile.instance, tile.group, 0, 0, target));
  }

  JRX_DEVICE bool has_more() const { return taps_[kZ] < tile_.phases[kZ].taps; }

  // Starts the loads of the next panel. Its terms past the last channel are zero on both sides.
  JRX_LONG_DEVICE void fetch() {
    if (channel_ == 0) start_tap();
    const ArrayView& source = a_.source;
    const int channel = channel_ + vector_ * kPerVector<T>, left = source.channels - channel;
    const int64_t shift = tap_offset_ + source.channel_offset(0, channel);
    int64_t offsets[kBands];
    bool present[kBands];
    JRX_UNROLL
    for (int i = 0; i < kBands; ++i) {
      offsets[i] = origins_[i] + shift;
      present[i] = channel < ends_[i];
    }
    fetch_vectors<T>(source.buffer.data, offsets, present,
                     {source.channel_stride, left, a_.source_has_vectors}, values_);

    const WeightsView& weights = a_.weights;
    const int term = channel_ + threadIdx.x % kLineVectors * kPerVector<T>;
    fetch_vectors<T>(weights.buffer.data,
                     {weights_ + tap_weights_ + int64_t{term} * weights.source_stride},
                     {term < source.channels},
                     {weights.source_stride, source.channels - term, weights.vectorised}, factors_);
    advance();
  }

  JRX_LONG_DEVICE void write_panel() const {
    Bits128* const first = &Panels<T>::vector(row_, vector_);
    JRX_UNROLL
    for (int i = 0; i < kBands; ++i) first[i * kBandRows * kLineVectors] = values_[i];
    if (column() < Panels<T>::kColumns) {
      Panels<T>::vector(kTileRows + column(), threadIdx.x % kLineVectors) = factors_[0];
    }
  }

 private:
  JRX_DEVICE static int column() { return threadIdx.x % kThreads / kLineVectors; }

  JRX_DEVICE void start_tap() {
    const TiledArguments& a = reloaded(a_);
    int by[kSpace], tap[kSpace];
    JRX_UNROLL
    for (int axis = kZ; axis <= kX; ++axis) {
      by[axis] = taps_[axis] * a.axes[axis].reach;
      tap[axis] = a.axes[axis].tap(tile_.phases[axis], taps_[axis]);
    }
    tap_offset_ = a.source.offset(by);
    tap_weights_ = a.tap(tap[kZ], tap[kY], tap[kX]) * a.weights.tap_stride;
    JRX_UNROLL
    for (int i = 0; i < kBands; ++i) {
      const int* corner = corners_[i];
      const bool has =
          a.source.has({corner[kZ] + by[kZ], corner[kY] + by[kY], corner[kX] + by[kX]});
      ends_[i] = has ? a.source.channels : 0;
    }
  }

  JRX_DEVICE void advance() {
    if ((channel_ += Panels<T>::kDepth) < a_.source.channels) return;
    channel_ = 0;
    if (++taps_[kX] < tile_.phases[kX].taps) return;
    taps_[kX] = 0;
    if (++taps_[kY] < tile_.phases[kY].taps) return;
    taps_[kY] = 0;
    ++taps_[kZ];
  }

  const TiledArguments& a_;
  const Tile& tile_;
  int row_, vector_, weights_;
  int corners_[kBands][kSpace];
  int64_t origins_[kBands];  // of the corners, which need not exist

  // Of the next panel.
  int taps_[kSpace] = {}, channel_ = 0, tap_weights_ = 0;
  int64_t tap_offset_ = 0;
  int ends_[kBands] = {};  // of the channels that a row has, which in the padding are none

  Bits128 values_[kBands], factors_[1];
};

template <class T, class Cores>
JRX_DEVICE void store_tile(const TiledArguments& a, const TileSums<T, Cores>& sums) {
  const Tile tile = find_tile(a, Panels<T>::kColumns);
  const ArrayView& target = a.target;
  const auto find_row = [&](int line) JRX_LAMBDA {
    int at[kSpace];
    const int position = smaller(tile.first_row + line, a.rows - 1);
    const int sample = tile.instance * a.batch + a.positions.locate(position, at);
    JRX_UNROLL
    for (int axis = kZ; axis <= kX; ++axis) {
      at[axis] = tile.phases[axis].target + at[axis] * a.axes[axis].target_step.divisor();
    }
    const bool exists = tile.first_row + line < a.rows && target.has(at);
    const int64_t row = sample * target.sample_stride + target.offset(at);
    return [&, exists, row](int column, const SumOf<T>* quad) JRX_LAMBDA {
      const int channel = tile.first_column + column;
      const int64_t offset = row + target.channel_offset(tile.group, channel);
      if (exists) store_quad<T>(target.buffer, offset, target.quad_at(channel), quad);
    };
  };
  sums.store(target.channel_stride == 1, [](int line) JRX_LAMBDA { return line; }, find_row);
}

template <class T>
__global__ void JRX_LAUNCH_BOUNDS(kThreads, 2) conv_tiled(TiledArguments a) {
  with_matrix_cores<T>(a.allows_tf32, [&](auto cores) JRX_LAMBDA {
    const Tile tile = find_tile(a, Panels<T>::kColumns);
    TileFetcher<T> fetcher(a, tile);
    TileSums<T, decltype(cores)> sums(a.rows - tile.first_row,
                                      a.target.channels - tile.first_column);
    JRX_NO_UNROLL
    for (bool has_panel = false;; has_panel = true) {
      const bool has_more = fetcher.has_more();
      if (has_more) fetcher.fetch();
      if (has_panel) sums.add_panel();
      if (!has_more) break;
      __syncthreads();
      fetcher.write_panel();
      __syncthreads();
    }
    store_tile(reloaded(a), sums);
  });
}

// Vectors of weights run along the terms, so the source's channels take the place of the target's.
inline Packing tiled_packing(const Job& job) {
  return {job.gather.source.channels, vector_width(job)};
}

inline bool try_tiled(Job& job) {
  const int columns = job.visit_type([](auto type) { return Panels<decltype(type)>::kColumns; });
  Narrower narrow(job.limits.max_index);
  TiledArguments a{};
  static_cast<Views&>(a) = view_problem(job, narrow);
  a.positions = plan_positions(job.gather, narrow);
  a.batch = narrow(job.gather.axes[0].target_size);
  a.rows = narrow(a.batch * a.positions.in_a_sample());
  a.column_tiles = narrow.divider(divide_up(a.target.channels, columns));
  a.row_tiles = narrow.divider(divide_up(a.rows, kTileRows));
  a.group_count = narrow.divider(a.groups);
  a.source_has_vectors = a.source.has_runs_of(vector_width(job));
  a.allows_tf32 = job.problem.allows_tf32;
  narrow.require(int64_t{a.rows} + kTileRows);
  narrow.require(tiled_packing(job).count(job) + kThreads);

  int64_t blocks = job.problem.instances;
  for (const Divider& radix : {a.column_tiles, a.row_tiles, a.group_count, a.axes[kZ].phases,
                               a.axes[kY].phases, a.axes[kX].phases}) {
    blocks = narrow(blocks * radix.divisor());
  }
  if (!narrow.all_fit()) return false;

  clear_gaps(job);
  std::swap(a.weights.source_stride, a.weights.target_stride);
  a.weights = pack_weights(job, a, tiled_packing(job));
  std::swap(a.weights.source_stride, a.weights.target_stride);
  const auto variant = job.visit_type([](auto type) {
    using T = decltype(type);
    return Variant<TiledArguments>{conv_tiled<T>, Panels<T>::kLdsBytes};
  });
  job.run(variant, blocks, a);
  return true;
}

}  // namespace jrx::gpu::conv
