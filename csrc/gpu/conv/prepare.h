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

// A thread copies one weight to [instance][tap][source][group][target, in whole quads].
static __global__ void __launch_bounds__(kThreads) conv_pack(PackArguments a) {
  const int index = (a.first_block + blockIdx.x) * kThreads + threadIdx.x;
  if (index >= a.count) return;
  Digits digits{index};
  const int target = smaller(digits.take(a.padded_targets), a.targets - 1);
  const int group = digits.take(a.groups), source = digits.take(a.sources);
  const int tap = digits.take(a.taps);
  const int offset = a.weights.offset(digits.rest, group, tap, source, target);
  store_any(a.packed, index, load_any(a.weights.buffer, offset));
}

inline int64_t bytes_for_packing(const Job& job) {
  const int64_t channels = job.gather.target.channels;
  return job.all_weights() / channels * round_up(channels, kQuad) * size_of(job.problem.dtype);
}

// Returns the weights to read: these if they are vectorised, or else a copy that is, if the
// workspace holds one.
inline WeightsView pack_weights(Job& job, const Views& views) {
  const ConvProblem& problem = job.problem;
  const int sources = static_cast<int>(job.gather.source.channels);
  const int padded = static_cast<int>(round_up(views.target.channels, kQuad));
  const int row = views.groups * padded, size = views.taps * sources * row;
  const int count = static_cast<int>(problem.instances) * size;
  const Buffer packed{problem.workspace, problem.dtype};
  const bool has_room = bytes_for_packing(job) <= problem.workspace_bytes;
  if (views.weights.vectorised || !has_room || !is_aligned_for_quads(packed)) return views.weights;

  job.run({conv_pack}, divide_up(count, kThreads),
          PackArguments{views.weights, packed, Divider(padded), Divider(views.groups),
                        Divider(sources), Divider(views.taps), views.target.channels, count, 0});
  return {packed, size, /*first_tap=*/0, sources * row, padded, row, 1, /*vectorised=*/true};
}

}  // namespace jrx::gpu::conv
