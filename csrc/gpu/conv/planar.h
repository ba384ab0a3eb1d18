// A gather for depthwise layers and small groups with channels first, from a patch in LDS.
//
// A block loads the sources and the weights of a tile once. A thread then sums a strip at a time.
// For each row of taps it reads a chunk of weights and the window that those meet, in which each
// source serves every tap. A strip holds both phases of the last axis, so it is stored whole.
#pragma once

#include "gpu/conv/patches.h"

namespace jrx::gpu::conv {

struct PlanarArguments : Tiling {
  WeightsView weights;
  Divider sources, targets, row_taps, all_groups, batch;
  int units;  // the groups of all samples
  bool is_reversed;
  int first_block;

  // In LDS they are [group][target][source][row of taps][slot].
  constexpr int row_slots() const { return chunks.divisor() * kChunkSlots; }
  constexpr int group_slots() const {
    return target.channels * source.channels * y.taps * row_slots();
  }
};

// What a block sums.
struct PlanarTile {
  int first_unit, units, y, x;
};

JRX_DEVICE PlanarTile find_tile(const PlanarArguments& a) {
  Digits digits{static_cast<int>(a.first_block + blockIdx.x)};
  const int x = digits.take(a.column_tiles) * a.strips.divisor() * planar_strip(a.x.up);
  const int y = digits.take(a.row_tiles) * a.target.rows.divisor();
  const int first_unit = digits.rest * a.groups;
  return {first_unit, smaller(a.groups, a.units - first_unit), y, x};
}

JRX_DEVICE void load_slots(const PlanarArguments& a, const PlanarTile& tile, float* slots) {
  JRX_NO_UNROLL
  for (int i = threadIdx.x; i < tile.units * a.group_slots(); i += kThreads) {
    Digits digits{i / kChunkSlots};
    const int column = digits.take(a.chunks) * kChunkSlots + i % kChunkSlots - a.first_slot;
    const int slot = digits.take(a.row_taps) * a.x.taps + column;
    const int source = digits.take(a.sources), target = digits.take(a.targets);
    const Division unit = a.all_groups.divide(tile.first_unit + digits.rest);
    const int instance = a.batch.divide(unit.quotient).quotient;
    const int tap = a.is_reversed ? a.y.taps * a.x.taps - 1 - slot : slot;
    float weight = 0;
    if (is_below(column, a.x.taps)) {
      const int offset = a.weights.offset(instance, unit.remainder, tap, source, target);
      with_type(a.weights.buffer.dtype, [&](auto type) JRX_LAMBDA {
        weight = widened(static_cast<const decltype(type)*>(a.weights.buffer.data)[offset]);
      });
    }
    slots[i] = weight;
  }
}

// So many sums exist, perhaps more than the strip has.
template <class T>
JRX_DEVICE void store_sums(T* first, int count, const float* sums) {
  constexpr int kWidth = kPerVector<T>;
  const bool is_wide = reinterpret_cast<uintptr_t>(first) % 4 == 0 && is_one_access(first);
  JRX_UNROLL
  for (int at = 0; at < planar_strip(1); at += kWidth) {
    Vector<T> vector;
    JRX_UNROLL
    for (int e = 0; e < kWidth; ++e) vector.elements[e] = rounded<T>(sums[at + e]);
    if (is_wide && at + kWidth <= count) {
      *reinterpret_cast<GlobalBits128*>(first + at) = bit_cast<Bits128>(vector);
      continue;
    }
    JRX_UNROLL
    for (int e = 0; e < kWidth; ++e) {
      if (at + e < count) first[at + e] = vector.elements[e];
    }
  }
}

// The rows of a chunk that a strip meets, in LDS. There is at least one.
struct ChunkRows {
  const float *sources, *slots;
  int next_sources, next_slots, count;
  int begin, end;  // the slots that hold taps
};

// Each range of slots has a loop of its own. The zero in an empty slot would turn an infinite
// source into NaN.
template <int kUp, int kDown, int kBegin = 0, int kEnd = kChunkSlots>
JRX_DEVICE void add_chunk(ChunkRows rows, float* sums) {
  if constexpr (kBegin + 1 < kUp && kEnd == kChunkSlots) {
    if (rows.begin > kBegin) return add_chunk<kUp, kDown, kBegin + 1>(rows, sums);
  }
  if constexpr (kEnd > kBegin + 1) {
    if (rows.end < kEnd) return add_chunk<kUp, kDown, kBegin, kEnd - 1>(rows, sums);
  }
  JRX_NO_UNROLL
  do {
    float window[planar_window(kUp, kDown)], factors[kChunkSlots];
    read_floats(rows.sources, window);
    read_floats(rows.slots, factors);
    JRX_UNROLL
    for (int k = kBegin; k < kEnd; ++k) {
      JRX_UNROLL
      for (int p = k % kUp; p < planar_strip(kUp); p += kUp) {
        sums[p] = multiply_add(window[(p * kDown + k) / kUp], factors[k], sums[p]);
      }
    }
    unpair<planar_strip(kUp)>(sums);
    rows.sources += rows.next_sources;
    rows.slots += rows.next_slots;
  } while (--rows.count > 0);
}

// Sums the strip that starts at this row and column of one of the tile's planes.
JRX_DEVICE void sum_strip(const PlanarArguments& a, const PlanarTile& tile, const float* patch,
                          int plane, int y, int column, float* sums) {
  const Planes& source = a.source;
  const int first_tap = (y * a.y.down + a.y.offset) & (a.y.up - 1);
  const int rows = a.y.sources_in(a.y.taps - first_tap);
  if (rows == 0) return;
  const int first_plane = a.targets.divide(plane).quotient * source.channels;
  const float* sources = patch + first_plane * source.floats() + a.x.sources_in(column * a.x.down) +
                         (a.y.first_source(y) - a.y.first_source(tile.y)) * source.pitch;
  const float* slots =
      patch + a.patch_floats() + (plane * source.channels * a.y.taps + first_tap) * a.row_slots();
  JRX_NO_UNROLL
  for (int channel = 0; channel < source.channels; ++channel) {
    JRX_NO_UNROLL
    for (int slot = 0; slot < a.row_slots(); slot += kChunkSlots) {
      const int begin = a.first_slot - slot;
      const ChunkRows chunk{sources + a.x.sources_in(slot),
                            slots + slot,
                            source.pitch,
                            a.y.up * a.row_slots(),
                            rows,
                            begin,
                            begin + a.x.taps};
      if (a.x.up == 2) {
        add_chunk<2, 1>(chunk, sums);
      } else if (a.x.down == 2) {
        add_chunk<1, 2>(chunk, sums);
      } else {
        add_chunk<1, 1>(chunk, sums);
      }
    }
    sources += source.floats();
    slots += a.y.taps * a.row_slots();
  }
}

JRX_DEVICE void sum_tile(const PlanarArguments& a, const PlanarTile& tile, const float* patch) {
  constexpr int kHalf = planar_strip(1);
  const Planes& target = a.target;
  const int count = tile.units * target.channels * target.rows.divisor() * a.strips.divisor();
  JRX_NO_UNROLL
  for (int i = threadIdx.x; i < count; i += kThreads) {
    Digits digits{i};
    const int column = digits.take(a.strips) * planar_strip(a.x.up);
    const int y = tile.y + digits.take(target.rows), x = tile.x + column, plane = digits.rest;
    if (y >= target.height || x >= target.width) continue;
    float sums[2 * kHalf] = {};
    sum_strip(reloaded(a), tile, patch, plane, y, column, sums);

    const int64_t row = (int64_t{tile.first_unit} * target.channels + plane) * target.height + y;
    JRX_NO_UNROLL
    for (int at = x; at < x + planar_strip(a.x.up); at += kHalf) {
      with_type(target.buffer.dtype, [&](auto type) JRX_LAMBDA {
        store_sums(static_cast<decltype(type)*>(target.buffer.data) + row * target.width + at,
                   target.width - at, sums);
      });
      JRX_UNROLL
      for (int p = 0; p < kHalf; ++p) sums[p] = sums[p + kHalf];
    }
  }
}

// One instance serves every type and stride.
static __global__ void JRX_LAUNCH_BOUNDS(kThreads, 3) conv_planar(PlanarArguments a) {
  float* const patch = reinterpret_cast<float*>(dynamic_lds());
  const PlanarTile tile = find_tile(a);
  load_slots(a, tile, patch + a.patch_floats());
  with_type(a.source.buffer.dtype, [&](auto type) JRX_LAMBDA {
    const Planes& source = reloaded(a).source;
    load_patch<decltype(type)>(source, int64_t{tile.first_unit} * source.channels,
                               tile.units * source.channels, a.y.first_source(tile.y),
                               a.x.first_source(tile.x), patch);
  });
  __syncthreads();
  sum_tile(reloaded(a), tile, patch);
}

// Returns false, and enqueues nothing, if the problem is one for another kernel.
inline bool try_planar(Job& job) {
  if (!is_planar(job)) return false;
  const Gather& gather = job.gather;
  Narrower narrow(job.limits.max_index);
  const Views views = view_problem(job, narrow);
  if (!narrow.all_fit()) return false;
  const int64_t units = job.problem.instances * gather.axes[0].target_size * gather.groups;
  // Small planes share a block only as far as that leaves two for each compute unit.
  const int64_t most_groups = divide_up(units, 2 * std::max(job.limits.compute_units, 1));
  PlanarArguments a{};
  static_cast<Tiling&>(a) = plan_tiling(job, views, Beside::kWeights, most_groups, narrow);
  if (a.groups == 0) return false;
  a.weights = views.weights;
  a.sources = Divider(a.source.channels);
  a.targets = Divider(a.target.channels);
  a.row_taps = Divider(a.y.taps);
  a.all_groups = narrow.divider(gather.groups);
  a.batch = narrow.divider(gather.axes[0].target_size);
  a.units = narrow(units);
  a.is_reversed = gather.target.role == Role::kFine;
  const int tiles = narrow(int64_t{a.row_tiles.divisor()} * a.column_tiles.divisor());
  const int blocks = narrow(divide_up(a.units, a.groups) * tiles);
  if (!narrow.all_fit()) return false;

  const int lds_bytes = (a.patch_floats() + a.groups * a.group_slots()) * sizeof(float);
  job.run({conv_planar, lds_bytes}, blocks, a);
  return true;
}

}  // namespace jrx::gpu::conv
