// The weights' gradient of depthwise layers and small groups with channels first, from patches in
// LDS.
//
// A block keeps to the same groups, and loads a tile of both arrays at a time. A thread's cell is
// three chunks, for one channel of each. For a strip it reads the targets once, and for each chunk
// the window that they meet, in which each source serves every tap.
#pragma once

#include "gpu/conv/patches.h"
#include "gpu/conv/table.h"

namespace jrx::gpu::conv {

constexpr int kPlanarChunks = 3, kPlanarSums = kPlanarChunks * kChunkSlots;

struct PlanarWeightsArguments : GradientViews {
  Tiling tiling;
  Table table;
  Divider group_tiles, tap_cells, sources, targets;
  int all_groups, group_cells;
  int first_block;
};

struct PlanarCell {
  int first_chunk, source, target, group;  // the group counts from the block's first
};

JRX_DEVICE PlanarCell find_cell(const PlanarWeightsArguments& a, int column) {
  Digits digits{column};
  const int first_chunk = digits.take(a.tap_cells) * kPlanarChunks;
  const int source = digits.take(a.sources), target = digits.take(a.targets);
  return {first_chunk, source, target, digits.rest};
}

// Where a cell's planes start in LDS, or its chunks in those.
struct CellOffsets {
  int target, sources[kPlanarChunks];
};

// A chunk past the last reads the last row of taps, and its sums are dropped.
JRX_DEVICE CellOffsets find_offsets(const Tiling& tiling, const PlanarCell& cell) {
  const Planes &source = tiling.source, &target = tiling.target;
  CellOffsets offsets;
  offsets.target =
      tiling.patch_floats() + (cell.group * target.channels + cell.target) * target.floats();
  JRX_UNROLL
  for (int c = 0; c < kPlanarChunks; ++c) {
    const Division chunk = tiling.chunks.divide(cell.first_chunk + c);
    offsets.sources[c] = (cell.group * source.channels + cell.source) * source.floats() +
                         smaller(chunk.quotient, tiling.y.taps - 1) * source.pitch +
                         chunk.remainder * kChunkSlots;
  }
  return offsets;
}

// Adds the strips from `i` to `end` that fall to a thread, and returns its next. They count down
// the rows. A ragged one has so many targets; a zero past those would turn an infinite source into
// NaN.
template <int kDown, bool kRagged>
JRX_DEVICE int add_strips(const PlanarWeightsArguments& a, const CellOffsets& offsets, int i,
                          int end, int rows, int ragged, float* sums) {
  constexpr int kLength = planar_strip(1);
  const float* const patch = reinterpret_cast<const float*>(dynamic_lds());
  const Divider height = a.tiling.target.rows;
  const int source_pitch = a.tiling.y.down * a.tiling.source.pitch,
            target_pitch = a.tiling.target.pitch;
  JRX_NO_UNROLL
  for (const int step = a.table.rows; i < end; i += step) {
    const Division place = height.divide(i);
    const int row = place.remainder, column = place.quotient * kLength;
    if (row >= rows) continue;
    float factors[kLength], windows[kPlanarChunks][planar_window(1, kDown)];
    read_floats(patch + offsets.target + (row * target_pitch + column), factors);
    JRX_UNROLL
    for (int c = 0; c < kPlanarChunks; ++c) {
      read_floats(patch + offsets.sources[c] + (row * source_pitch + column * kDown), windows[c]);
    }
    JRX_UNROLL
    for (int p = 0; p < kLength - kRagged; ++p) {
      if (kRagged && p >= ragged) break;
      JRX_UNROLL
      for (int s = 0; s < kPlanarSums; ++s) {
        sums[s] = multiply_add(windows[s / kChunkSlots][p * kDown + s % kChunkSlots], factors[p],
                               sums[s]);
      }
      if (kRagged || p + 1 == kLength) unpair<kPlanarSums>(sums);
    }
  }
  return i;
}

// The tile has so many rows and columns of the target.
template <int kDown>
JRX_DEVICE void add_tile(const PlanarWeightsArguments& a, const CellOffsets& offsets, int first,
                         int rows, int columns, float* sums) {
  const int height = a.tiling.target.rows.divisor(), ragged = columns % planar_strip(1);
  const int whole = columns / planar_strip(1) * height;
  const int next = add_strips<kDown, false>(a, offsets, first, whole, rows, 0, sums);
  if (ragged > 0) add_strips<kDown, true>(a, offsets, next, whole + height, rows, ragged, sums);
}

// One instance serves every type and stride.
static __global__ void JRX_LAUNCH_BOUNDS(kThreads, 3)
    conv_planar_weights(PlanarWeightsArguments given) {
  float* const patch = reinterpret_cast<float*>(dynamic_lds());
  Digits block{static_cast<int>(given.first_block + blockIdx.x)};
  const int first_group = block.take(given.group_tiles) * given.tiling.groups;
  const int groups = smaller(given.tiling.groups, given.all_groups - first_group);
  const int slot = block.rest, begin = given.begin_of(block.take(given.parts));
  const int end = smaller(begin + given.part_length, given.terms);
  const int first_sample = block.rest * given.batch;
  const Seat seat = given.table.take_seat(groups * given.group_cells);
  const PlanarCell cell = find_cell(given, seat.column);
  const CellOffsets offsets = find_offsets(given.tiling, cell);

  float sums[kPlanarSums] = {};
  JRX_NO_UNROLL
  for (int tile = begin; tile < end; ++tile) {
    const Tiling& tiling = reloaded(given).tiling;
    Digits digits{tile};
    const int width = tiling.strips.divisor() * planar_strip(1);
    const int x = digits.take(tiling.column_tiles) * width;
    const int y = digits.take(tiling.row_tiles) * tiling.target.rows.divisor();
    const int64_t unit = int64_t{first_sample + digits.rest} * given.all_groups + first_group;
    JRX_NO_UNROLL
    for (int side = 0; side < 2; ++side) {
      const Tiling& again = reloaded(given).tiling;
      const Planes planes = side == 0 ? again.source : again.target;
      with_type(planes.buffer.dtype, [&](auto type) JRX_LAMBDA {
        load_patch<decltype(type)>(planes, unit * planes.channels, groups * planes.channels,
                                   side == 0 ? again.y.first_source(y) : y,
                                   side == 0 ? again.x.first_source(x) : x,
                                   side == 0 ? patch : patch + again.patch_floats());
      });
    }
    __syncthreads();
    if (seat.row < kThreads) {
      const PlanarWeightsArguments& a = reloaded(given);
      const Planes& target = a.tiling.target;
      const int rows = target.height - y, columns = smaller(width, target.width - x);
      if (a.tiling.x.down == 2) {
        add_tile<2>(a, offsets, seat.row, rows, columns, sums);
      } else {
        add_tile<1>(a, offsets, seat.row, rows, columns, sums);
      }
    }
    __syncthreads();
  }

  const PlanarWeightsArguments& a = reloaded(given);
  a.table.add_rows<kPlanarSums>(sums, seat, [&](int i, float total) JRX_LAMBDA {
    const Division chunk = a.tiling.chunks.divide(cell.first_chunk + i / kChunkSlots);
    const int column = chunk.remainder * kChunkSlots + i % kChunkSlots;
    if (chunk.quotient >= a.tiling.y.taps || column >= a.tiling.x.taps) return;
    const int tap = a.tap(0, chunk.quotient, column);
    store_any(a.weights.buffer,
              a.weights.offset(slot, first_group + cell.group, tap, cell.source, cell.target),
              total);
  });
}

// Returns false, and enqueues nothing, if the problem is one for another kernel.
inline bool try_planar_weights(Job& job) {
  if (!is_planar(job)) return false;
  const Gather& gather = job.gather;
  Narrower narrow(job.limits.max_index);
  PlanarWeightsArguments a{};
  static_cast<Arrays&>(a) = view_problem(job, narrow);
  const int64_t chunks =
      gather.axes[kY + 1].taps * divide_up(gather.axes[kX + 1].taps, kChunkSlots);
  const int64_t tap_cells = divide_up(chunks, kPlanarChunks);
  const int64_t group_cells = gather.source.channels * gather.target.channels * tap_cells;
  if (!narrow.all_fit() || group_cells > kThreads) return false;
  const int64_t most_groups = std::min(kThreads / group_cells, gather.groups);
  const Tiling& tiling = a.tiling = plan_tiling(job, a, Beside::kTargets, most_groups, narrow);
  if (tiling.groups == 0) return false;
  a.all_groups = narrow(gather.groups);
  a.group_cells = narrow(group_cells);
  a.group_tiles = narrow.divider(divide_up(gather.groups, tiling.groups));
  a.tap_cells = narrow.divider(tap_cells);
  a.sources = Divider(tiling.source.channels);
  a.targets = Divider(tiling.target.channels);
  a.table = plan_table(tiling.groups * group_cells, /*along_columns=*/false);

  const int strips = tiling.target.rows.divisor() * tiling.strips.divisor();
  const int chain = static_cast<int>(divide_up(strips, a.table.rows)) * planar_strip(1);
  if (chain > job.limits.max_chain) return false;
  const int64_t tiles =
      gather.axes[0].target_size * tiling.row_tiles.divisor() * tiling.column_tiles.divisor();
  const int floats =
      tiling.patch_floats() + tiling.groups * tiling.target.channels * tiling.target.floats();
  const int lds_bytes = std::max<int>(floats * sizeof(float), table_bytes<float>(kPlanarSums));
  const Work work{job.problem.instances * a.group_tiles.divisor(), tiles, 1, chain};
  return try_gradient(job, {conv_planar_weights, lds_bytes}, work, a, narrow);
}

}  // namespace jrx::gpu::conv
