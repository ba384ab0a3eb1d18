// A gather for few channels a group, straight from memory.
//
// A thread sums a strip of four positions for a quad of the target's channels, so each weight and
// each index serves four times over. With channels last, lanes run along the quads and then along
// the row; with channels first, along the row. Neighbouring lanes take the phases of the last axis,
// so a wave's stores leave no holes between strides. A block covers a patch, whose taps find their
// sources in the first cache. If only the source has many channels, up to eight lanes share a sum,
// so that together they read whole lines.
#pragma once

#include "gpu/conv/prepare.h"
#include "gpu/conv/strips.h"
#include "gpu/wave/shuffle.h"

namespace jrx::gpu::conv {

constexpr int kStrip = 4;
constexpr int kMaxSharingLanes = 8;
// Below this a lane's own loads use most of a line, and shuffles would outnumber products.
constexpr int kLeastSharedChannels = 16;

struct DirectArguments : Views {
  Strips strips;
  Divider near_quads, far_quads, group_quads, batch;
  int sharing;  // log2 of the lanes for a sum
  int samples, first_block;
};

template <class T, bool kDepthwise>
class StripSum {
  using A = SumOf<T>;
  static constexpr int kIdle = -1;

 public:
  JRX_DEVICE StripSum(const DirectArguments& arguments, int thread) : a_(arguments) {
    Digits digits{thread >> (kDepthwise ? 0 : a_.sharing)};
    const int near_quad = digits.take(a_.near_quads);
    JRX_UNROLL
    for (int axis = kX; axis >= kZ; --axis) {
      const AxisView& view = a_.axes[axis];
      PhaseView& phase = phases_[axis] = view.phase(digits.take(view.phases));
      const int position = a_.strips.start(axis, digits);
      phase.source += position * view.source_step;
      phase.target += position * view.target_step.divisor();
    }
    const int quad = digits.take(a_.far_quads) * a_.near_quads.divisor() + near_quad;
    const Division place = kDepthwise ? Division{0, quad} : a_.group_quads.divide(quad);
    group_ = place.quotient;
    channel_ = place.remainder * kQuad;
    sample_ = digits.rest;

    // Hidden from the compiler, which would otherwise keep their inputs through the loops.
    const ArrayView& target = a_.target;
    const int at[] = {phases_[kZ].target, phases_[kY].target, phases_[kX].target};
    const bool exists = sample_ < a_.samples && target.has(at);
    slice_ = opaque_vector(exists ? thread & (lanes() - 1) : kIdle);
    target_ = opaque_vector(sample_ * target.sample_stride + target.offset(at) +
                            target.channel_offset(group_, channel_));
  }

  JRX_DEVICE void add_taps() {
    if (slice_ == kIdle) return;
    const ArrayView& source = a_.source;
    const int64_t origin =
        sample_ * source.sample_stride + source.channel_offset(group_, kDepthwise ? channel_ : 0);
    const int weights =
        a_.weights.offset(a_.batch.divide(sample_).quotient, group_, 0, 0, channel_);
    // A test before each loop would cost scalar registers for its mask.
    __builtin_assume(phases_[kZ].taps > 0);
    __builtin_assume(phases_[kY].taps > 0);
    __builtin_assume(phases_[kX].taps > 0);
    JRX_NO_UNROLL
    for (int k = 0; k < phases_[kZ].taps; ++k) {
      const int z = source_of(kZ, k);
      if (!source.has(kZ, z)) continue;
      JRX_NO_UNROLL
      for (int j = 0; j < phases_[kY].taps; ++j) {
        const int y = source_of(kY, j);
        const int64_t row = origin + source.along(kZ, z) + source.along(kY, y);
        JRX_NO_UNROLL
        for (int i = 0; i < phases_[kX].taps; ++i) {
          const int tap = a_.tap(tap_of(kZ, k), tap_of(kY, j), tap_of(kX, i));
          add_tap(row, y, source_of(kX, i), weights + tap * a_.weights.tap_stride);
        }
      }
    }
  }

  JRX_DEVICE void add_across_lanes() {
    JRX_NO_UNROLL
    for (int bit = 1; bit < lanes(); bit *= 2) {
      JRX_UNROLL
      for (int p = 0; p < kStrip; ++p) {
        JRX_UNROLL
        for (int e = 0; e < kQuad; ++e) sums_[p][e] += shuffle_xor<32>(sums_[p][e], bit);
      }
    }
  }

  JRX_DEVICE void store() {
    if (slice_ != 0) return;
    const ArrayView& target = a_.target;
    const Step& step = a_.strips.target;
    JRX_NO_UNROLL
    for (int p = 0; p < kStrip; ++p, shift_down(sums_)) {
      if (target.has(kY, phases_[kY].target + p * step.y) &&
          target.has(kX, phases_[kX].target + p * step.x)) {
        store_quad<T>(target.buffer, target_ + p * step.offset, target.quad_at(channel_), sums_[0]);
      }
    }
  }

 private:
  JRX_DEVICE int lanes() const { return kDepthwise ? 1 : 1 << a_.sharing; }
  JRX_DEVICE int tap_of(int axis, int j) const { return a_.axes[axis].tap(phases_[axis], j); }
  JRX_DEVICE int source_of(int axis, int j) const {
    return phases_[axis].source + j * a_.axes[axis].reach;
  }

  // The strip's first source lies at (y, x), in the row at this offset.
  JRX_DEVICE void add_tap(int64_t row, int y, int x, int weights) {
    const ArrayView& source = a_.source;
    const Step& step = a_.strips.source;
    const int64_t first = row + source.along(kX, x);
    int64_t offsets[kStrip];
    bool present[kStrip];
    JRX_UNROLL
    for (int p = 0; p < kStrip; ++p) {
      present[p] = source.has(kY, y + p * step.y) && source.has(kX, x + p * step.x);
      offsets[p] = select(present[p], first + p * step.offset, int64_t{0});
    }
    if constexpr (kDepthwise) {
      A factors[1][kQuad], values[kStrip][kQuad];
      load_weights(weights, factors);
      load_quads<T>(source.buffer.data, offsets, source.quad_at(channel_), values);
      zero_absent(present, values);
      JRX_UNROLL
      for (int p = 0; p < kStrip; ++p) add_products(sums_[p], values[p], factors[0]);
    } else if (source.vectorised) {
      add_channels<kQuad>(offsets, present, weights);
    } else {
      add_channels<1>(offsets, present, weights);
    }
  }

  // Sums over the channels of the source, so many at a time.
  template <int kCount>
  JRX_DEVICE void add_channels(const int64_t (&offsets)[kStrip], const bool (&present)[kStrip],
                               int weights) {
    const ArrayView& source = a_.source;
    int channel = slice_ * kCount;
    __builtin_assume(channel < source.channels);
    JRX_NO_UNROLL
    for (; channel < source.channels; channel += lanes() * kCount) {
      const T* const first = static_cast<const T*>(source.buffer.data) +
                             (kCount == 1 ? source.channel_offset(0, channel) : channel);
      A factors[kCount][kQuad], values[kStrip][kCount];
      JRX_UNROLL
      for (int p = 0; p < kStrip; ++p) {
        if constexpr (kCount == 1) {
          values[p][0] = widened(first[offsets[p]]);
        } else {
          read_vectorised(first + offsets[p], values[p]);
        }
      }
      load_weights(weights + channel * a_.weights.source_stride, factors);
      zero_absent(present, values);
      JRX_UNROLL
      for (int p = 0; p < kStrip; ++p) {
        JRX_UNROLL
        for (int c = 0; c < kCount; ++c) add_scaled(sums_[p], values[p][c], factors[c]);
      }
    }
  }

  template <int kCount>
  JRX_DEVICE void load_weights(int first, A (&factors)[kCount][kQuad]) const {
    const WeightsView& weights = a_.weights;
    int offsets[kCount];
    JRX_UNROLL
    for (int c = 0; c < kCount; ++c) offsets[c] = first + c * weights.source_stride;
    const QuadShape shape{weights.target_stride, a_.target.channels - channel_, weights.vectorised};
    load_quads<T>(weights.buffer.data, offsets, shape, factors);
  }

  const DirectArguments& a_;
  PhaseView phases_[kSpace];  // moved to the strip's first position
  int sample_, group_, channel_;
  int slice_;       // which of the lanes that share this sum, or kIdle
  int64_t target_;  // the offset of the first position
  A sums_[kStrip][kQuad] = {};
};

template <class T, bool kDepthwise>
__global__ void __launch_bounds__(kThreads) conv_direct(DirectArguments a) {
  StripSum<T, kDepthwise> sum(a, (a.first_block + blockIdx.x) * kThreads + threadIdx.x);
  sum.add_taps();
  sum.add_across_lanes();
  sum.store();
}

template <class T, bool kDepthwise>
struct Direct {
  static Variant<DirectArguments> variant() { return {conv_direct<T, kDepthwise>}; }
};

inline int plan_sharing(const GatherSide& source) {
  if (source.channel_stride != 1 || source.channels < kLeastSharedChannels) return 0;
  const int64_t lanes = std::min<int64_t>(kMaxSharingLanes, source.channels / kQuad);
  return 31 - __builtin_clz(static_cast<unsigned>(lanes));
}

inline bool try_direct(Job& job) {
  static_assert(kStrip <= kMaxOvershoot);
  const Gather& gather = job.gather;
  Narrower narrow(job.limits.max_index);
  DirectArguments a{};
  static_cast<Views&>(a) = view_problem(job, narrow);
  const int64_t group_quads = quads_in(a.target.channels), quads = a.groups * group_quads;
  const int64_t near_quads = quads_side_by_side(job, quads);
  a.strips = plan_strips(gather, a, kStrip, narrow);
  a.near_quads = narrow.divider(near_quads);
  a.far_quads = narrow.divider(quads / near_quads);
  a.group_quads = narrow.divider(group_quads);
  a.batch = narrow.divider(gather.axes[0].target_size);
  a.sharing = plan_sharing(gather.source);
  a.samples = narrow(job.problem.instances * a.batch.divisor());

  int64_t threads = a.samples * a.strips.in_a_sample() * quads;
  for (const AxisView& axis : a.axes) threads = int64_t{narrow(threads)} * axis.phases.divisor();
  threads = narrow(threads);
  while (a.sharing > 0 && (threads << a.sharing) + kThreads > job.limits.max_index) --a.sharing;
  threads <<= a.sharing;
  narrow.require(threads + kThreads);
  if (!narrow.all_fit()) return false;

  clear_gaps(job);
  a.weights = pack_weights(job, a, {a.target.channels, kQuad});
  job.run(pick_variant<Direct>(job), divide_up(threads, kThreads), a);
  return true;
}

}  // namespace jrx::gpu::conv
