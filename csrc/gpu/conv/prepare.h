// What may precede a gather: zeros for the elements that no tap reaches, and a copy of the weights
// that can be read with vector loads.
#pragma once

#include "gpu/conv/views.h"

namespace jrx::gpu::conv {

struct ClearArguments {
  uint16_t* words;
  int64_t count, first_block;
};

constexpr int kWordsInVector = sizeof(Bits128) / sizeof(uint16_t);

// A thread clears 16 aligned bytes, or what the buffer has of them.
static __global__ void __launch_bounds__(kThreads) conv_clear(ClearArguments a) {
  const int shift = reinterpret_cast<uintptr_t>(a.words) / sizeof(uint16_t) % kWordsInVector;
  const int64_t thread = (a.first_block + blockIdx.x) * kThreads + threadIdx.x;
  const int64_t begin = thread * kWordsInVector - shift, end = begin + kWordsInVector;
  if (begin >= 0 && end <= a.count) {
    *reinterpret_cast<Bits128*>(a.words + begin) = Bits128{};
    return;
  }
  JRX_NO_UNROLL
  for (int64_t i = larger(begin, int64_t{0}); i < smaller(end, a.count); ++i) a.words[i] = 0;
}

inline void clear_gaps(Job& job) {
  if (!job.gather.has_gaps()) return;
  const ConvProblem& problem = job.problem;
  const int64_t words = problem.instances * job.gather.target.size * (problem.result_bytes / 2);
  job.run({conv_clear}, divide_up(words + kWordsInVector, kThreads * kWordsInVector),
          ClearArguments{static_cast<uint16_t*>(problem.result), words, 0});
}

struct PackArguments {
  WeightsView weights;
  Buffer packed;
  Divider padded_targets, groups, sources, taps;
  int targets, count, first_block;
};

// A thread copies one weight to [instance][tap][source][group][target], where zeros pad the
// targets.
static __global__ void __launch_bounds__(kThreads) conv_pack(PackArguments a) {
  const int index = (a.first_block + blockIdx.x) * kThreads + threadIdx.x;
  if (index >= a.count) return;
  Digits digits{index};
  const int target = digits.take(a.padded_targets);
  const int group = digits.take(a.groups), source = digits.take(a.sources);
  const int tap = digits.take(a.taps);
  double weight = 0;
  if (target < a.targets) {
    weight = load_any(a.weights.buffer, a.weights.offset(digits.rest, group, tap, source, target));
  }
  store_any(a.packed, index, weight);
}

// How a kernel reads weights: `width` of a group's `targets` at a time.
struct Packing {
  int64_t targets;
  int width;

  int64_t count(const Job& job) const {
    return job.all_weights() / targets * round_up(targets, width);
  }
  int64_t bytes(const Job& job) const { return count(job) * size_of(job.problem.dtype); }
  bool has_room(const Job& job) const {
    const ConvProblem& problem = job.problem;
    return bytes(job) <= problem.workspace_bytes &&
           is_aligned({problem.workspace, problem.dtype}, width);
  }
};

// Returns the weights to read: these if they are vectorised, or else a copy that is, if the
// workspace holds one.
inline WeightsView pack_weights(Job& job, const Arrays& views, Packing packing) {
  const int targets = static_cast<int>(packing.targets);
  WeightsView weights = views.weights;
  weights.vectorised = weights.has_runs_of(packing.width, targets);
  if (weights.vectorised || !packing.has_room(job)) return weights;

  const int sources = weights.size / views.taps / views.groups / targets;
  const int padded = static_cast<int>(round_up(targets, packing.width));
  const int row = views.groups * padded, size = views.taps * sources * row;
  const int count = static_cast<int>(packing.count(job));
  const Buffer packed{job.problem.workspace, job.problem.dtype};
  job.run({conv_pack}, divide_up(count, kThreads),
          PackArguments{weights, packed, Divider(padded), Divider(views.groups), Divider(sources),
                        Divider(views.taps), targets, count, 0});
  return {packed, size, /*first_tap=*/0, sources * row, padded, row, 1, /*vectorised=*/true};
}

}  // namespace jrx::gpu::conv
