// The three convolutions with 64 bits for every index, for problems past Limits::max_index, and
// for a long weight gradient whose workspace has no room for parts.
//
// These are simple rather than fast: they divide for each tap, and one instance serves every type
// by summing in float64. A gather has a thread for each element, in the order of memory. The
// weights' gradient has a block for each weight and part, whose lanes run along the positions.
#pragma once

#include "gpu/conv/parts.h"

namespace jrx::gpu::conv {

struct LargeArguments {
  Gather gather;
  Buffer source, target, weights;
  int64_t count;  // of the target's elements, or of its positions in one instance
  int64_t parts, part_length, first_block;
};

// Removes the lowest digit from a number and returns it.
JRX_DEVICE int64_t take_digit(int64_t& number, int64_t radix) {
  const int64_t digit = number % radix;
  number /= radix;
  return digit;
}

// The offsets in both arrays that a tap joins, at a row-major position of the target.
struct Link {
  int64_t source = 0, target = 0;
  bool exists = true;
};

JRX_DEVICE Link find_link(const Gather& gather, int64_t position, int64_t tap) {
  Link link;
  JRX_NO_UNROLL
  for (int i = kConvAxes - 1; i >= 0 && link.exists; --i) {
    const GatherAxis& axis = gather.axes[i];
    const int64_t target = take_digit(position, axis.target_size);
    const int64_t shift = take_digit(tap, axis.taps) * axis.dilation - axis.padding;
    int64_t source = target * axis.source_step + (axis.reach < 0 ? -shift : shift);
    link.exists =
        source >= 0 && take_digit(source, axis.target_step) == 0 && source < axis.source_size;
    if (link.exists) link.source += source * gather.source.strides[i];
    link.target += target * gather.target.strides[i];
  }
  return link;
}

JRX_DEVICE int64_t channel_offset(const GatherSide& side, int64_t instance, int64_t group,
                                  int64_t channel) {
  return instance * side.size + (group * side.channels + channel) * side.channel_stride;
}

JRX_DEVICE int64_t weight_offset(const Gather& gather, int64_t instance, int64_t group, int64_t tap,
                                 int64_t source, int64_t target) {
  return instance * gather.weights_size() + group * gather.group_stride +
         gather.stored_tap(tap) * gather.tap_stride + source * gather.source.weight_stride +
         target * gather.target.weight_stride;
}

static __global__ void __launch_bounds__(kThreads) conv_large(LargeArguments a) {
  const Gather& gather = a.gather;
  const int64_t index = (a.first_block + blockIdx.x) * kThreads + threadIdx.x;
  if (index >= a.count) return;
  // Either layout is [instance][some positions][group][channel][the other positions].
  int64_t rest = index;
  const int64_t inner = take_digit(rest, gather.target.channel_stride);
  const int64_t target = take_digit(rest, gather.target.channels);
  const int64_t group = take_digit(rest, gather.groups);
  const int64_t position = rest * gather.target.channel_stride + inner;
  const int64_t instance = index / gather.target.size;

  const int64_t sources = channel_offset(gather.source, instance, group, 0);
  double sum = 0;
  JRX_NO_UNROLL
  for (int64_t tap = 0; tap < gather.taps; ++tap) {
    const Link link = find_link(gather, position, tap);
    const int64_t weights = weight_offset(gather, instance, group, tap, 0, target);
    JRX_NO_UNROLL
    for (int64_t c = 0; link.exists && c < gather.source.channels; ++c) {
      sum =
          multiply_add(load_any(a.source, sources + link.source + c * gather.source.channel_stride),
                       load_any(a.weights, weights + c * gather.source.weight_stride), sum);
    }
  }
  store_any(a.target, index, sum);
}

static __global__ void __launch_bounds__(kThreads) conv_large_weights(LargeArguments a) {
  const Gather& gather = a.gather;
  // Vector registers hold the digits, since the scalar ones are too few.
  int64_t rest = opaque_vector(a.first_block + blockIdx.x);
  const int64_t tap = take_digit(rest, gather.taps);
  const int64_t source = take_digit(rest, gather.source.channels);
  const int64_t target = take_digit(rest, gather.target.channels);
  const int64_t group = take_digit(rest, gather.groups);
  const int64_t weight = weight_offset(gather, rest, group, tap, source, target);
  const int64_t begin = take_digit(rest, a.parts) * a.part_length;
  const int64_t end = smaller(begin + a.part_length, a.count);
  const int64_t sources = channel_offset(gather.source, rest, group, source);
  const int64_t targets = channel_offset(gather.target, rest, group, target);

  double sum = 0;
  JRX_NO_UNROLL
  for (int64_t position = begin + threadIdx.x; position < end; position += kThreads) {
    const Link link = find_link(gather, position, tap);
    if (!link.exists) continue;
    sum = multiply_add(load_any(a.source, sources + link.source),
                       load_any(a.target, targets + link.target), sum);
  }
  double* const sums = reinterpret_cast<double*>(dynamic_lds());
  sums[threadIdx.x] = sum;
  __syncthreads();
  if (threadIdx.x != 0) return;
  JRX_NO_UNROLL
  for (int other = 1; other < kThreads; ++other) sum += sums[other];
  store_any(a.weights, weight, sum);
}

inline void launch_large(Job& job) {
  const Gather& gather = job.gather;
  LargeArguments a{};
  a.gather = gather;
  a.source = job.buffer(gather.source.role);
  a.target = job.buffer(gather.target.role);
  if (job.problem.result_role != Role::kWeights) {
    a.weights = job.buffer(Role::kWeights);
    a.count = job.problem.instances * gather.target.size;
    return job.run({conv_large}, divide_up(a.count, kThreads), a);
  }
  const int64_t blocks = job.all_weights();
  a.count = gather.target.size / (gather.groups * gather.target.channels);
  const Parts parts = plan_parts(job, {blocks, a.count, kThreads, /*chain=*/0});
  a.weights = parts.buffer;
  a.parts = parts.count;
  a.part_length = parts.length;
  job.run({conv_large_weights, kThreads * sizeof(double)}, blocks * parts.count, a);
  if (parts.count > 1) add_parts(job, parts, /*carried=*/nullptr, job.buffer(Role::kWeights));
}

}  // namespace jrx::gpu::conv
