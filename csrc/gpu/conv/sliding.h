// A gather for depthwise layers and small groups with channels last, from a window in registers.
//
// A thread sums a *strip* of eight positions of a row, for one run of the target's channels. It
// takes a row's taps in *chunks* of up to four. For a chunk it loads the window that the strip
// meets, and each source in it serves every tap. Lanes run along the channels and then down the
// rows, which find each other's sources in the first cache. A thread takes the phases in turn, so
// all lanes are at the same taps.
#pragma once

#include "gpu/conv/prepare.h"
#include "gpu/conv/runs.h"

namespace jrx::gpu::conv {

constexpr int kSlidingStrip = 8;

struct SlidingArguments : Views {
  Slide slide;
  Divider near_runs, far_runs, group_runs, batch;
  Divider counts[kSpace];  // of positions, and along the last axis of strips
  int samples, phases, first_block;
};

struct SlidingStrip {
  int sample, at[kSpace];  // its first position within a phase
  int channel, source;     // the first of each array, among those of all groups
  int weights;

  // What is computed from this copy is not kept through the loops around it.
  JRX_DEVICE SlidingStrip pinned() const {
    const auto copy = [](int x) JRX_LAMBDA { return pinned_vector(x); };
    return {copy(sample),
            {copy(at[kZ]), copy(at[kY]), copy(at[kX])},
            copy(channel),
            copy(source),
            copy(weights)};
  }
};

template <bool kDepthwise>
JRX_LONG_DEVICE SlidingStrip find_strip(const SlidingArguments& a, int width) {
  SlidingStrip strip;
  Digits digits{static_cast<int>((a.first_block + blockIdx.x) * kThreads + threadIdx.x)};
  const int near_run = digits.take(a.near_runs);
  strip.at[kY] = digits.take(a.counts[kY]);
  const Division along = a.slide.positions.divide(digits.take(a.counts[kX]));
  strip.at[kX] = along.quotient * a.slide.positions.divisor() * kSlidingStrip + along.remainder;
  strip.at[kZ] = digits.take(a.counts[kZ]);
  const int run = digits.take(a.far_runs) * a.near_runs.divisor() + near_run;
  const Division group = kDepthwise ? Division{0, run} : a.group_runs.divide(run);
  strip.sample = digits.rest;
  strip.channel = run * width;
  strip.source = kDepthwise ? strip.channel : group.quotient * a.source.channels;
  const int instance = a.batch.divide(smaller(strip.sample, a.samples - 1)).quotient;
  strip.weights = a.weights.offset(instance, group.quotient, 0, 0, group.remainder * width);
  return strip;
}

template <class T, bool kDepthwise>
class SlidingSum {
  using Channels = Run<T, kDepthwise>;
  static constexpr int kWidth = Channels::kWidth;
  static constexpr int kSources = kDepthwise ? 1 : kQuad;  // that a sum takes from a run
  // With more, the weights would not fit in registers.
  static constexpr int kMaxChunk = kDepthwise ? 4 : 3;

 public:
  JRX_DEVICE SlidingSum(const SlidingArguments& a, const SlidingStrip& strip, int phase)
      : a_(a), strip_(strip) {
    Digits digits{phase};
    JRX_UNROLL
    for (int axis = kX; axis >= kZ; --axis) {
      phases_[axis] = a.axes[axis].phase(digits.take(a.axes[axis].phases));
    }
  }

  // Here the taps of the last axis count in the order of their sources.
  JRX_DEVICE void add_taps() {
    const int residues = smaller(a_.slide.taps, phases_[kX].taps);
    JRX_NO_UNROLL
    for (int k = 0; k < phases_[kZ].taps; ++k) {
      JRX_NO_UNROLL
      for (int residue = 0; residue < residues; ++residue) add_chunks<kMaxChunk>(k, residue);
    }
  }

  JRX_DEVICE void store() const {
    const SlidingArguments& a = reloaded(a_);
    const SlidingStrip strip = strip_.pinned();
    const ArrayView& target = a.target;
    int at[kSpace];
    JRX_UNROLL
    for (int axis = kZ; axis <= kX; ++axis) {
      at[axis] = phases_[axis].target + strip.at[axis] * a.axes[axis].target_step.divisor();
    }
    if (!target.has(at)) return;
    const int64_t first = strip.sample * target.sample_stride + target.offset(at) + strip.channel;
    const int step = a.slide.positions.divisor() * a.axes[kX].target_step.divisor();
    const int left = target.sizes[kX] - at[kX];
    const auto store_as = [&](auto* array) JRX_LAMBDA {
      JRX_UNROLL
      for (int p = 0; p < kSlidingStrip; ++p) {
        if (p * step < left) write_run(array + first + p * target.along(kX, step), sums_[p]);
      }
    };
    if (std::is_same_v<T, float> || target.buffer.dtype == Dtype::kF32) {
      store_as(static_cast<float*>(target.buffer.data));
    } else {
      store_as(static_cast<T*>(target.buffer.data));
    }
  }

 private:
  // Takes the longest chunks that leave no lone tap. Each length has a loop of its own: in branches
  // of one loop, AMD's compiler would keep two copies of the sums.
  template <int kTaps>
  JRX_DEVICE void add_chunks(int k, int first) {
    const int spacing = reloaded(a_).slide.taps;
    const auto has = [&](int more) JRX_LAMBDA { return first + more * spacing < phases_[kX].taps; };
    JRX_NO_UNROLL
    for (; has(kTaps - 1) && (kTaps <= 2 || has(kTaps) == has(kTaps + 1));
         first += kTaps * spacing) {
      add_chunk<kTaps>(k, first);
    }
    if constexpr (kTaps > 1) add_chunks<kTaps - 1>(k, first);
  }

  // Adds every row of taps, for tap k of the first axis.
  template <int kTaps>
  JRX_DEVICE void add_chunk(int k, int first) {
    constexpr int kColumns = kSlidingStrip + kTaps - 1;
    const SlidingArguments& a = reloaded(a_);
    const SlidingStrip strip = strip_.pinned();
    const ArrayView& source = a.source;
    const bool is_reversed = a.axes[kX].reach < 0;
    const int taps[] = {k, 0, is_reversed ? phases_[kX].taps - 1 - first : first};
    int at[kSpace], tap[kSpace];
    JRX_UNROLL
    for (int axis = kZ; axis <= kX; ++axis) {
      const AxisView& view = a.axes[axis];
      at[axis] =
          strip.at[axis] * view.source_step + (phases_[axis].source + taps[axis] * view.reach);
      tap[axis] = view.tap(phases_[axis], taps[axis]);
    }
    const T* sources = static_cast<const T*>(source.buffer.data) + source.offset(at) +
                       (strip.sample * source.sample_stride + strip.source);
    const T* weights = static_cast<const T*>(a.weights.buffer.data) +
                       a.tap(tap[kZ], tap[kY], tap[kX]) * a.weights.tap_stride;
    const int64_t tap_stride = a.weights.tap_stride;
    const int64_t next_tap =
        tap_stride * a.axes[kX].phases.divisor() * (is_reversed ? -a.slide.taps : a.slide.taps);
    const int64_t next_taps = tap_stride * a.axes[kY].phases.divisor() * a.axes[kX].taps;
    const int64_t next_column = a.slide.offset, next_row = source.along(kY, a.axes[kY].reach);
    const int reach = a.axes[kY].reach, next_source = a.weights.source_stride;
    const int height = source.has(kZ, at[kZ]) ? source.sizes[kY] : 0, channels = source.channels;

    // The same columns lie in the padding in every row. They are never loaded, and stay zero.
    Channels window[kColumns];
    bool present[kColumns];
    JRX_UNROLL
    for (int i = 0; i < kColumns; ++i) present[i] = source.has(kX, at[kX] + i * a.slide.step);
    int rows = phases_[kY].taps;
    JRX_NO_UNROLL
    do {
      int channel = 0;
      if (is_below(at[kY], height)) {
        JRX_NO_UNROLL
        do {
          const T* from = sources + channel;
          JRX_UNROLL
          for (int i = 0; i < kColumns; ++i, from = opaque_global(from + next_column)) {
            if (!JRX_RARELY(!present[i])) window[i].load(from);
          }
          add_window<kTaps>(window, weights + (strip.weights + channel * next_source), next_tap,
                            next_source);
        } while (!kDepthwise && (channel += kQuad) < channels);
      }
      at[kY] += reach, sources += next_row, weights += next_taps;
    } while (--rows > 0);
  }

  template <int kTaps>
  JRX_DEVICE void add_window(const Channels* window, const T* weights, int64_t next_tap,
                             int next_source) {
    Channels runs[kTaps][kSources];
    JRX_UNROLL
    for (int k = 0; k < kTaps; ++k) {
      JRX_UNROLL
      for (int c = 0; c < kSources; ++c)
        runs[k][c].load(weights + (k * next_tap + c * next_source));
    }
    // A quad at a time, so that fewer widened weights are in registers.
    JRX_UNROLL
    for (int first = 0; first < kWidth; first += kQuad) {
      float factors[kTaps][kSources][kQuad];
      JRX_UNROLL
      for (int k = 0; k < kTaps; ++k) {
        JRX_UNROLL
        for (int c = 0; c < kSources; ++c) runs[k][c].widen(factors[k][c], first);
      }
      JRX_UNROLL
      for (int column = 0; column < kSlidingStrip + kTaps - 1; ++column) {
        float values[kQuad];
        window[column].widen(values, first);
        JRX_UNROLL
        for (int k = 0; k < kTaps; ++k) {
          if (k > column || column - k >= kSlidingStrip) continue;
          float* const sums = sums_[column - k] + first;
          if constexpr (kDepthwise) {
            add_products(sums, values, factors[k][0]);
          } else {
            JRX_UNROLL
            for (int c = 0; c < kSources; ++c) add_scaled(sums, values[c], factors[k][c]);
          }
        }
      }
    }
  }

  const SlidingArguments& a_;
  const SlidingStrip& strip_;
  PhaseView phases_[kSpace];
  float sums_[kSlidingStrip][kWidth] = {};
};

template <class T, bool kDepthwise>
__global__ void JRX_LAUNCH_BOUNDS(kThreads, kWavesOf168Registers) conv_sliding(SlidingArguments a) {
  const SlidingStrip strip = find_strip<kDepthwise>(a, Run<T, kDepthwise>::kWidth);
  if (strip.sample >= a.samples) return;
  JRX_NO_UNROLL
  for (int phase = 0; phase < a.phases; ++phase) {
    SlidingSum<T, kDepthwise> sum(reloaded(a), strip, phase);
    sum.add_taps();
    sum.store();
  }
}

template <class T, bool kDepthwise>
struct Sliding {
  static Variant<SlidingArguments> variant() { return {conv_sliding<T, kDepthwise>}; }
};

// Returns false, and enqueues nothing, if the problem is one for another kernel.
inline bool try_sliding(Job& job) {
  constexpr int kMaxPhases = 16;  // with more, there would be few threads with much to do
  const Gather& gather = job.gather;
  const GatherAxis& x = gather.axes[kX + 1];
  Narrower narrow(job.limits.max_index);
  SlidingArguments a{};
  static_cast<Views&>(a) = view_problem(job, narrow);
  const int width = run_width(job, a);
  if (!narrow.all_fit() || width == 0) return false;
  const Packing packing{a.target.channels, width};
  if (!a.weights.has_runs_of(width, a.target.channels) && !packing.has_room(job)) return false;

  a.slide = plan_slide(x, a.source, 2 * kSlidingStrip, narrow);
  const int64_t spacing = a.slide.positions.divisor();
  const int64_t strips = divide_up(x.positions(), spacing * kSlidingStrip) * spacing;
  if (strips * kSlidingStrip > 2 * x.positions()) return false;  // most sums would be dropped

  // Two lines of memory are enough, and leave the other lanes of a block to neighbours in space.
  const int64_t runs = a.groups * (a.target.channels / width);
  int64_t near_runs = 2 * kLineBytes / (width * size_of(job.problem.dtype));
  if (runs % near_runs != 0) near_runs = runs;
  a.near_runs = narrow.divider(near_runs);
  a.far_runs = narrow.divider(runs / near_runs);
  a.group_runs = narrow.divider(a.target.channels / width);
  a.batch = narrow.divider(gather.axes[0].target_size);
  a.samples = narrow(job.problem.instances * a.batch.divisor());
  int64_t threads = narrow(a.samples * runs);
  a.phases = 1;
  for (int axis = kZ; axis <= kX; ++axis) {
    a.counts[axis] = narrow.divider(axis == kX ? strips : gather.axes[axis + 1].positions());
    threads = narrow(threads * a.counts[axis].divisor());
    a.phases = narrow(int64_t{a.phases} * a.axes[axis].phases.divisor());
  }
  narrow.require(threads + kThreads);
  if (!narrow.all_fit() || a.phases > kMaxPhases) return false;

  clear_gaps(job);
  a.weights = pack_weights(job, a, packing);
  job.run(pick_sliding_variant<Sliding>(job), divide_up(threads, kThreads), a);
  return true;
}

}  // namespace jrx::gpu::conv
