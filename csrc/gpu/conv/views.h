// A Gather as the fast kernels see it: coordinates and strides of 32 bits, and offsets of 64.
//
// Every field passes through a Narrower, as does the most that a kernel computes from them.
#pragma once

#include <cstdlib>

#include "gpu/conv/quads.h"
#include "plan/divider.h"

namespace jrx::gpu::conv {

// The spatial axes. The batches of all instances make one run of *samples*.
enum { kZ, kY, kX, kSpace };

constexpr int kLineBytes = 128;  // of the caches

// A thread may count this many positions past the end of an axis.
constexpr int kMaxOvershoot = 8;

JRX_DEVICE bool is_below(int index, int size) {
  return static_cast<unsigned>(index) < static_cast<unsigned>(size);
}

// For accesses of so many elements.
inline bool is_aligned(Buffer buffer, int width) {
  const int bytes = std::min(16, width * size_of(buffer.dtype));
  return reinterpret_cast<uintptr_t>(buffer.data) % bytes == 0;
}

// The elements in 16 bytes.
inline int vector_width(const Job& job) { return 16 / size_of(job.problem.dtype); }

struct ArrayView {
  Buffer buffer;
  int64_t sample_stride;
  int sizes[kSpace], strides[kSpace];
  int channels, channel_stride;
  bool vectorised;

  // Whether so many channels move as one.
  bool has_runs_of(int width) const {
    return channel_stride == 1 && channels % width == 0 && is_aligned(buffer, width);
  }
  constexpr int64_t along(int axis, int steps) const { return int64_t{steps} * strides[axis]; }
  JRX_LONG_DEVICE int64_t offset(const int (&at)[kSpace]) const {
    return along(kZ, at[kZ]) + along(kY, at[kY]) + along(kX, at[kX]);
  }
  JRX_DEVICE int64_t channel_offset(int group, int channel) const {
    return int64_t{group * channels + channel} * channel_stride;
  }
  JRX_DEVICE bool has(int axis, int index) const { return is_below(index, sizes[axis]); }
  JRX_DEVICE bool has(const int (&at)[kSpace]) const {
    const bool z = has(kZ, at[kZ]), y = has(kY, at[kY]), x = has(kX, at[kX]);
    return z & y & x;  // without branches
  }
  JRX_DEVICE QuadShape quad_at(int channel) const {
    return {channel_stride, channels - channel, vectorised};
  }
};

// Quads of weights run along the target's channels.
struct WeightsView {
  Buffer buffer;
  int size;  // of one instance
  int first_tap, tap_stride, group_stride, source_stride, target_stride;
  bool vectorised;

  bool has_runs_of(int width, int targets) const {
    return target_stride == 1 && targets % width == 0 && is_aligned(buffer, width);
  }
  constexpr int offset(int instance, int group, int tap, int source, int target) const {
    return instance * size + group * group_stride + (first_tap + tap * tap_stride) +
           source * source_stride + target * target_stride;
  }
};

// What GatherAxis::phase gives, in 32 bits.
struct PhaseView {
  int target, source, first_tap, taps;
};

struct AxisView {
  Divider phases, target_step;
  int source_step, reach, dilation, taps;
  PhaseView first;
  int long_phases;  // so many have as many taps as the first, and the others one fewer

  JRX_LONG_DEVICE PhaseView phase(int first_tap) const {
    const Division shift = target_step.divide(first.target + first_tap * dilation);
    return {shift.remainder, first.source - shift.quotient, first_tap,
            first.taps - (first_tap >= long_phases)};
  }
  JRX_DEVICE int tap(const PhaseView& phase, int j) const {
    return phase.first_tap + j * phases.divisor();
  }
};

// A depthwise problem appears as one group, in which each channel meets only itself.
struct Arrays {
  ArrayView source, target;
  WeightsView weights;
  int groups, taps;
};

// The arrays, and the axes that join them.
struct Views : Arrays {
  AxisView axes[kSpace];

  // The row-major index of a tap.
  JRX_DEVICE int tap(int z, int y, int x) const {
    return (z * axes[kY].taps + y) * axes[kX].taps + x;
  }
};

inline bool is_depthwise(const Gather& gather) {
  return gather.source.channels == 1 && gather.target.channels == 1;
}

// Whether the larger array has its channels last. The lanes of a wave follow that one.
inline bool runs_along_channels(const Gather& gather) {
  const GatherSide& larger =
      gather.source.size > gather.target.size ? gather.source : gather.target;
  return larger.channel_stride == 1;
}

inline ArrayView view_array(const Job& job, const GatherSide& side, Narrower& narrow) {
  const Gather& gather = job.gather;
  const int64_t all_channels = gather.groups * side.channels;
  narrow.require(all_channels + kThreads);
  ArrayView view{};
  view.buffer = job.buffer(side.role);
  view.sample_stride = side.strides[0];
  for (int axis = 0; axis < kSpace; ++axis) {
    const ConvAxis& sizes = job.problem.axes[axis + 1];
    const int64_t size = side.role == Role::kFine ? sizes.fine : sizes.coarse;
    view.sizes[axis] = narrow(size);
    view.strides[axis] = size > 1 ? narrow(side.strides[axis + 1]) : 0;
  }
  view.channels = narrow(is_depthwise(gather) ? all_channels : side.channels);
  view.channel_stride = narrow(side.channel_stride);
  view.vectorised = view.has_runs_of(kQuad);
  return view;
}

inline WeightsView view_weights(const Job& job, const ArrayView& target, Narrower& narrow) {
  const Gather& gather = job.gather;
  // A copy in the workspace has whole quads.
  const int64_t quads = job.all_weights() / target.channels * quads_in(target.channels);
  narrow.require(quads * kQuad + kThreads);
  WeightsView view{};
  view.buffer = job.buffer(Role::kWeights);
  view.size = narrow(gather.weights_size());
  view.first_tap = narrow(gather.stored_tap(0) * gather.tap_stride);
  view.tap_stride = narrow(gather.flipped ? -gather.tap_stride : gather.tap_stride);
  view.group_stride = narrow(gather.group_stride);
  view.source_stride = narrow(gather.source.weight_stride);
  view.target_stride =
      is_depthwise(gather) ? view.group_stride : narrow(gather.target.weight_stride);
  view.vectorised = view.has_runs_of(kQuad, target.channels);
  return view;
}

inline AxisView view_axis(const GatherAxis& axis, Narrower& narrow) {
  const int64_t step = std::max(axis.source_step, axis.target_step);
  narrow.require(step);
  if (!narrow.all_fit()) return {};
  narrow.require((axis.positions() + kMaxOvershoot) * step + axis.taps * axis.dilation +
                 std::abs(axis.padding));
  const Phase first = axis.phase(0);
  return {narrow.divider(axis.phases()),
          narrow.divider(axis.target_step),
          narrow(axis.source_step),
          narrow(axis.reach),
          narrow(axis.dilation),
          narrow(axis.taps),
          {narrow(first.target), narrow(first.source), 0, narrow(first.taps)},
          narrow((axis.taps - 1) % axis.tap_step + 1)};
}

inline Views view_problem(const Job& job, Narrower& narrow) {
  const Gather& gather = job.gather;
  Views views{};
  views.source = view_array(job, gather.source, narrow);
  views.target = view_array(job, gather.target, narrow);
  views.weights = view_weights(job, views.target, narrow);
  for (int axis = 0; axis < kSpace; ++axis) {
    views.axes[axis] = view_axis(gather.axes[axis + 1], narrow);
  }
  views.groups = is_depthwise(gather) ? 1 : narrow(gather.groups);
  views.taps = narrow(gather.taps);
  narrow.require(job.problem.instances * gather.axes[0].target_size);
  return views;
}

}  // namespace jrx::gpu::conv
