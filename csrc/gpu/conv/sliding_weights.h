// The weights' gradient of depthwise layers and small groups with channels last, from a window in
// registers.
//
// A *chunk* is three taps of a row. A thread's cell is three chunks for a run of a depthwise layer,
// or one for a quad of each array. It walks a *stretch* of a row of the coarse array, and keeps the
// last three targets. So a step loads one target, and for each chunk one source that meets all
// three. The cells of a run are columns of one table, and share their reads in the first cache.
#pragma once

#include "gpu/conv/runs.h"
#include "gpu/conv/table.h"

namespace jrx::gpu::conv {

constexpr int kChunkTaps = 3;
constexpr int cell_chunks(bool depthwise) { return depthwise ? 3 : 1; }

struct SlidingWeightsArguments : CellViews {
  Slide slide;
  Divider near_pairs, tap_cells, source_runs, target_runs;
  Divider row_chunks, residues;  // a row has so many chunks for each residue of the taps' spacing
  Divider counts[kSpace];        // of positions, and along the last axis of stretches
  int stretch;
  int interior;  // from a window's corner under this, three steps of any chunk meet no padding
};

template <class T, bool kDepthwise>
class SlidingCell {
  using Channels = Run<T, kDepthwise>;
  static constexpr int kWidth = Channels::kWidth, kChunks = cell_chunks(kDepthwise);
  static constexpr int kSources = kDepthwise ? 1 : kQuad;  // that meet a channel of the target
  static constexpr int kSums = kSources * kWidth;          // for each tap

 public:
  static constexpr int kLdsBytes = table_bytes<float>(kSums);

  JRX_DEVICE void add_stretch(const SlidingWeightsArguments& a, int index, int instance,
                              int stretch) {
    const ArrayView &source = a.source, &target = a.target;
    const Cell cell = find_cell(a, index);
    const int spacing = a.slide.positions.divisor();
    Digits digits{stretch};
    int at[kSpace];
    at[kY] = digits.take(a.counts[kY]);
    const Division along = a.slide.positions.divide(digits.take(a.counts[kX]));
    at[kX] = along.quotient * spacing * a.stretch + along.remainder;
    at[kZ] = digits.take(a.counts[kZ]);
    const int sample = instance * a.batch + digits.rest;
    const int left = larger(target.sizes[kX] - at[kX] + spacing - 1, 0);

    Walk walk{};
    walk.length = smaller(a.stretch, a.slide.positions.divide(left).quotient);
    walk.targets = static_cast<const T*>(target.buffer.data) + target.offset(at) +
                   (sample * target.sample_stride + cell.group * target.channels + cell.target);
    JRX_UNROLL
    for (int axis = kZ; axis <= kX; ++axis) {
      at[axis] = at[axis] * a.windows[axis].stride - a.windows[axis].padding;
    }
    walk.corner = at[kX];
    JRX_UNROLL
    for (int c = 0; c < kChunks; ++c) {
      int tap[kSpace], from[kSpace];
      const bool exists = find_taps(a, cell.first_chunk + c, tap);
      JRX_UNROLL
      for (int axis = kZ; axis <= kX; ++axis) {
        from[axis] = at[axis] + (exists ? tap[axis] : 0) * a.windows[axis].dilation;
      }
      // Without a row, a chunk reads the first and drops what it read.
      const bool has_row = exists && source.has(kZ, from[kZ]) && source.has(kY, from[kY]);
      if (!has_row) from[kZ] = from[kY] = 0;
      walk.shifts[c] = has_row ? from[kX] - at[kX] : kNoRow;
      walk.sources[c] =
          static_cast<const T*>(source.buffer.data) + source.offset(from) +
          (sample * source.sample_stride + cell.group * source.channels + cell.source);
    }

    const Steps steps{a.slide.step, source.sizes[kX], a.slide.offset, target.along(kX, spacing)};
    const int interior = a.interior;
    JRX_NO_UNROLL
    for (int n = 0; n < walk.length + kChunkTaps - 1; ++n) {
      JRX_NO_UNROLL
      for (;
           n >= kChunkTaps - 1 && n + kChunkTaps <= walk.length && is_below(walk.corner, interior);
           n += kChunkTaps) {
        take_inner_steps(walk, steps);
      }
      take_any_step(walk, steps, n);
    }
  }

  // All threads must call this.
  JRX_DEVICE void store(const SlidingWeightsArguments& a) {
    const auto share = a.find_share();
    const Cell cell = find_cell(a, share.cell);
    a.table.add_rows<kSums>(sums_, share.seat, [&](int i, float total) JRX_LAMBDA {
      int tap[kSpace];
      const bool exists = find_taps(a, cell.first_chunk + i / kSums / kChunkTaps, tap);
      tap[kX] += i / kSums % kChunkTaps * a.slide.taps;
      if (!exists || tap[kX] >= a.taps_along(kX)) return;
      const int source = kDepthwise ? 0 : cell.source + i % kSums / kWidth;
      const int offset = a.weights.offset(share.slot, cell.group, a.tap(tap[kZ], tap[kY], tap[kX]),
                                          source, cell.target + i % kWidth);
      store_any(a.weights.buffer, offset, total);
    });
  }

 private:
  static constexpr int kNoRow = -1;
  static constexpr int kInFlight = kWidth == kQuad ? kChunkTaps : 1;  // steps, as registers allow

  struct Cell {
    int group, source, target, first_chunk;
  };

  // At step n, tap k of a chunk joins its source n with target n - k.
  struct Walk {
    const T *targets, *sources[kChunks];  // of the next step
    int corner, shifts[kChunks];          // a source's column is their sum
    int length;
    float recent[kChunkTaps][kWidth];  // the targets of the last steps, latest first
  };

  struct Steps {
    int columns, width;  // of the source: in a step, and in all
    int64_t source, target;
  };

  JRX_LONG_DEVICE static Cell find_cell(const SlidingWeightsArguments& a, int index) {
    Digits digits{index};
    const int near_pair = digits.take(a.near_pairs);
    const int first_chunk = digits.take(a.tap_cells) * kChunks;
    Digits pair{digits.rest * a.near_pairs.divisor() + near_pair};
    if (kDepthwise) return {0, kWidth * pair.rest, kWidth * pair.rest, first_chunk};
    const int source = kWidth * pair.take(a.source_runs);
    const int target = kWidth * pair.take(a.target_runs);
    return {pair.rest, source, target, first_chunk};
  }

  // Gives a chunk's first tap, and returns whether that exists.
  JRX_LONG_DEVICE static bool find_taps(const SlidingWeightsArguments& a, int chunk,
                                        int (&tap)[kSpace]) {
    Digits digits{chunk};
    tap[kX] = digits.take(a.row_chunks) * kChunkTaps * a.slide.taps;
    tap[kX] += digits.take(a.residues);
    tap[kY] = digits.take(a.windows[kY].taps);
    tap[kZ] = digits.rest;
    return tap[kZ] < a.taps_along(kZ) && tap[kX] < a.taps_along(kX);
  }

  JRX_DEVICE static void remember(Walk& walk, const Channels& target) {
    JRX_UNROLL
    for (int e = 0; e < kWidth; ++e) {
      walk.recent[2][e] = walk.recent[1][e];
      walk.recent[1][e] = walk.recent[0][e];
    }
    target.widen(walk.recent[0]);
  }

  // Three at a time leave the recent targets in the registers that they came in.
  JRX_DEVICE void take_inner_steps(Walk& walk, const Steps& steps) {
    JRX_UNROLL
    for (int first = 0; first < kChunkTaps; first += kInFlight) {
      Channels targets[kInFlight], sources[kChunks][kInFlight];
      load(walk.targets, steps.target, targets);
      JRX_UNROLL
      for (int c = 0; c < kChunks; ++c) load(walk.sources[c], steps.source, sources[c]);
      // Pinned, or each load would move into its branch, and be waited for there.
      JRX_UNROLL
      for (auto& chunk : sources) {
        JRX_UNROLL
        for (Channels& source : chunk) source.bits = pinned_vector(source.bits);
      }
      float factors[kInFlight][kChunkTaps][kWidth];
      JRX_UNROLL
      for (int step = 0; step < kInFlight; ++step) {
        remember(walk, targets[step]);
        JRX_UNROLL
        for (int i = 0; i < kChunkTaps * kWidth; ++i)
          factors[step][i / kWidth][i % kWidth] = walk.recent[i / kWidth][i % kWidth];
      }
      JRX_UNROLL
      for (int c = 0; c < kChunks; ++c) {
        if (JRX_RARELY(walk.shifts[c] == kNoRow)) continue;
        JRX_UNROLL
        for (int step = 0; step < kInFlight; ++step) {
          float values[kWidth];
          sources[c][step].widen(values);
          JRX_UNROLL
          for (int k = 0; k < kChunkTaps; ++k) add_products(c, k, values, factors[step][k]);
        }
      }
    }
    walk.corner += kChunkTaps * steps.columns;
  }

  JRX_DEVICE static void load(const T*& from, int64_t step, Channels (&runs)[kInFlight]) {
    JRX_UNROLL
    for (Channels& run : runs) {
      run.load(from);
      from = opaque_global(from + step);
    }
  }

  // A tap without a target is skipped, or the zero would turn an infinite source into NaN.
  JRX_DEVICE void take_any_step(Walk& walk, const Steps& steps, int n) {
    Channels target, sources[kChunks];
    if (n < walk.length) target.load(walk.targets);
    JRX_UNROLL
    for (int c = 0; c < kChunks; ++c) {
      const bool has_column = is_below(walk.corner + walk.shifts[c], steps.width);
      if (has_column & (walk.shifts[c] != kNoRow)) sources[c].load(walk.sources[c]);
      walk.sources[c] += steps.source;
    }
    walk.targets += steps.target;
    walk.corner += steps.columns;
    remember(walk, target);
    float values[kChunks][kWidth];
    JRX_UNROLL
    for (int c = 0; c < kChunks; ++c) sources[c].widen(values[c]);
    JRX_UNROLL
    for (int k = 0; k < kChunkTaps; ++k) {
      if (!is_below(n - k, walk.length)) continue;
      JRX_UNROLL
      for (int c = 0; c < kChunks; ++c) add_products(c, k, values[c], walk.recent[k]);
    }
  }

  JRX_LONG_DEVICE void add_products(int chunk, int tap, const float* sources,
                                    const float* targets) {
    JRX_UNROLL
    for (int i = 0; i < kSums; ++i) {
      float& sum = sums_[(chunk * kChunkTaps + tap) * kSums + i];
      sum = multiply_add(sources[kDepthwise ? i : i / kWidth], targets[i % kWidth], sum);
    }
  }

  float sums_[kChunks * kChunkTaps * kSums] = {};
};

template <class T, bool kDepthwise>
__global__ void JRX_LAUNCH_BOUNDS(kThreads, 3) conv_sliding_weights(SlidingWeightsArguments a) {
  const auto share = a.find_share();
  SlidingCell<T, kDepthwise> cell;
  JRX_NO_UNROLL
  for (int i = share.begin; i < share.end; i += a.table.rows) {
    cell.add_stretch(reloaded(a), share.cell, share.instance, i);
  }
  cell.store(reloaded(a));
}

template <class T, bool kDepthwise>
struct SlidingWeights {
  static Variant<SlidingWeightsArguments> variant() {
    return {conv_sliding_weights<T, kDepthwise>, SlidingCell<T, kDepthwise>::kLdsBytes};
  }
};

// Returns false, and enqueues nothing, if the problem is one for another kernel.
inline bool try_sliding_weights(Job& job) {
  // A stretch repays finding it and filling its windows, and leaves enough of them to fill a GPU.
  constexpr int kLeastStretch = 4, kMaxStretch = 32, kMaxColumns = 64;
  const Gather& gather = job.gather;
  const GatherAxis& x = gather.axes[kX + 1];
  Narrower narrow(job.limits.max_index);
  SlidingWeightsArguments a{};
  static_cast<Arrays&>(a) = view_problem(job, narrow);
  const int width = run_width(job, a);
  if (!narrow.all_fit() || width == 0 || a.taps == 1) return false;

  a.slide = plan_slide(x, a.source, 2 * kMaxStretch, narrow);
  const int64_t spacing = a.slide.positions.divisor(), steps = divide_up(x.positions(), spacing);
  const int64_t stretches = divide_up(steps, kMaxStretch);
  a.stretch = narrow(divide_up(steps, stretches));
  if (a.stretch < kLeastStretch || a.stretch > job.limits.max_chain) return false;
  int64_t terms = gather.axes[0].target_size;
  for (int axis = kZ; axis <= kX; ++axis) {
    a.counts[axis] =
        narrow.divider(axis == kX ? stretches * spacing : gather.axes[axis + 1].positions());
    terms = narrow(terms * a.counts[axis].divisor());
  }

  const bool depthwise = is_depthwise(gather);
  a.residues = narrow.divider(std::min<int64_t>(a.slide.taps, x.taps));
  a.row_chunks = narrow.divider(divide_up(x.taps, int64_t{kChunkTaps} * a.slide.taps));
  const int64_t chunks = a.taps / x.taps * a.residues.divisor() * a.row_chunks.divisor();
  a.tap_cells = narrow.divider(divide_up(chunks, cell_chunks(depthwise)));
  a.source_runs = narrow.divider(a.source.channels / width);
  a.target_runs = narrow.divider(depthwise ? 1 : a.target.channels / width);
  const int64_t pairs = int64_t{a.groups} * a.source_runs.divisor() * a.target_runs.divisor();
  const int64_t in_a_line = kLineBytes / (width * size_of(job.problem.dtype));
  a.near_pairs = narrow.divider(pairs % in_a_line == 0 ? in_a_line : pairs);
  const int64_t blocks =
      a.plan_cells(job, pairs * a.tap_cells.divisor(), kMaxColumns, true, narrow);
  const int64_t last_chunk =
      int64_t{a.row_chunks.divisor() - 1} * kChunkTaps * a.slide.taps + a.residues.divisor() - 1;
  const int64_t span =
      std::min(last_chunk, x.taps - 1) * x.dilation + int64_t{kChunkTaps - 1} * a.slide.step;
  a.interior = narrow(std::max<int64_t>(a.source.sizes[kX] - span, 0));

  const Work work{blocks, terms, a.table.rows, a.stretch};
  return try_gradient(job, pick_sliding_variant<SlidingWeights>(job), work, a, narrow);
}

}  // namespace jrx::gpu::conv
