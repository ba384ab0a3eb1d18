// A weight gradient has few results and many terms. To fill a GPU, and to keep each float32 sum
// short, it is split into parts. These are stored in the workspace and then added in float64, in a
// fixed order. There are no atomics.
//
// If the workspace cannot hold all the parts, they take *rounds*, between which it holds the
// totals. A second set of sums in the kernels would do the same, but cost them their occupancy.
#pragma once

#include "gpu/conv/views.h"

namespace jrx::gpu::conv {

// Enough to hide the latency of memory, and few enough that storing the parts costs little.
constexpr int kBlocksPerUnit = 8;
constexpr int kMaxPartLanes = 16;

// What a kernel has to sum, in its own units: strips or positions.
struct Work {
  int64_t blocks;  // that one part of all instances takes
  int64_t terms;
  int step;   // the terms that a block takes at a time
  int chain;  // the products that a step adds to one sum in turn, or 0 if that is always a float64
};

// Laid out as [instance][part][weights]. A lone part of a lone round is the result itself.
struct Parts {
  Buffer buffer;
  int64_t count;  // in a round; 0 if the workspace is too small for rounds
  int64_t length;
  double* totals = nullptr;  // only with several rounds
};

// Room for a part for every few terms, within a budget that grows only for huge arrays. Whatever
// that takes, a long float32 sum gets room for rounds: one part, and totals of twice its size.
inline int64_t bytes_for_parts(const Job& job) {
  constexpr int64_t kTermsInPart = 64, kBudget = 1 << 24, kMaxBudget = 1 << 27;
  const Gather& gather = job.gather;
  const bool is_double = job.problem.dtype == Dtype::kF64;
  const int64_t part = job.all_weights() * (is_double ? 8 : 4);
  const int64_t terms = gather.target.size / (gather.groups * gather.target.channels);
  const int64_t largest = std::max({gather.source.size, gather.target.size, gather.weights_size()});
  const int64_t budget = std::clamp(job.problem.instances * largest / 16, kBudget, kMaxBudget);
  // A position counts up to twice toward a chain.
  const int64_t least = !is_double && 2 * terms > job.limits.max_chain ? 3 : 0;
  return part * std::max(std::min(terms / kTermsInPart, budget / part), least);
}

// The fewest parts that keep to Limits::max_chain.
inline int64_t least_parts(const Job& job, const Work& work) {
  if (work.chain == 0 || job.problem.dtype == Dtype::kF64) return 1;
  const int64_t steps = std::max(job.limits.max_chain / work.chain, 1);
  return divide_up(work.terms, steps * work.step);
}

// The workspace has room for so many parts of float32, two of which make way for the totals.
inline Parts plan_rounds(const Job& job, const Work& work, int64_t room) {
  const int64_t count = room - 2;
  if (count < 1) return {};
  const int64_t all_parts = round_up(least_parts(job, work), count);
  double* const totals = static_cast<double*>(job.problem.workspace);
  return {{totals + job.all_weights(), Dtype::kF32},
          count,
          round_up(divide_up(work.terms, all_parts), work.step),
          totals};
}

inline Parts plan_parts(const Job& job, const Work& work) {
  const ConvProblem& problem = job.problem;
  const Dtype dtype = problem.dtype == Dtype::kF64 ? Dtype::kF64 : Dtype::kF32;
  const int64_t capacity =
      std::min<int64_t>(problem.workspace_bytes / size_of(dtype), Divider::kMax);
  const int64_t room = std::max(capacity / job.all_weights(), int64_t{1});
  const int64_t least = least_parts(job, work);
  if (least > room) return plan_rounds(job, work, room);

  const int64_t wanted = int64_t{kBlocksPerUnit} * job.limits.compute_units / work.blocks;
  const int64_t most = std::clamp(wanted, least, room);
  const int64_t length = round_up(divide_up(work.terms, most), work.step);
  const int64_t count = divide_up(work.terms, length);
  return {count > 1 ? Buffer{problem.workspace, dtype} : job.buffer(Role::kWeights), count, length};
}

struct AddPartsArguments {
  Parts parts;
  const double* carried;  // the totals of earlier rounds, or null
  Buffer result;
  int64_t size, blocks;  // of one instance
  int width;             // log2 of the weights in a block
  int64_t first_block;
};

// Lanes run along the weights, and up to 16 rows of them take turns at the parts.
static __global__ void __launch_bounds__(kThreads) conv_add_parts(AddPartsArguments a) {
  double* const sums = reinterpret_cast<double*>(dynamic_lds());
  const int64_t block = a.first_block + blockIdx.x, instance = block / a.blocks;
  const int columns = 1 << a.width, rows = kThreads >> a.width, row = threadIdx.x >> a.width;
  const int64_t weight = block % a.blocks * columns + (threadIdx.x & (columns - 1));
  double sum = 0;
  JRX_NO_UNROLL
  for (int64_t part = row; part < a.parts.count && weight < a.size; part += rows) {
    sum += load_any(a.parts.buffer, (instance * a.parts.count + part) * a.size + weight);
  }
  sums[threadIdx.x] = sum;
  __syncthreads();
  if (row != 0 || weight >= a.size) return;
  JRX_NO_UNROLL
  for (int other = 1; other < rows; ++other) sum += sums[other * columns + threadIdx.x];
  if (a.carried) sum += a.carried[instance * a.size + weight];
  store_any(a.result, instance * a.size + weight, sum);
}

inline void add_parts(Job& job, const Parts& parts, const double* carried, Buffer result) {
  int rows = 1;
  while (rows < kMaxPartLanes && 4 * rows <= parts.count) rows *= 2;
  const int64_t size = job.gather.weights_size(), blocks = divide_up(size, kThreads / rows);
  job.run(
      {conv_add_parts, kThreads * sizeof(double)}, job.problem.instances * blocks,
      AddPartsArguments{parts, carried, result, size, blocks, __builtin_ctz(kThreads / rows), 0});
}

// The fine elements that one coarse element meets along an axis.
struct Window {
  Divider taps;
  int stride, dilation, padding;
};

// What the fast kernels for the weights' gradient share. Their target is the coarse array.
struct GradientViews : Arrays {
  Window windows[kSpace];
  Divider parts;  // in this round
  int batch;
  int terms, first_term, part_length;  // in strips or positions

  JRX_DEVICE int begin_of(int part) const { return first_term + part * part_length; }

  JRX_DEVICE int taps_along(int axis) const { return windows[axis].taps.divisor(); }
  // The row-major index of a tap.
  JRX_DEVICE int tap(int z, int y, int x) const {
    return (z * taps_along(kY) + y) * taps_along(kX) + x;
  }

  // Where a tap finds its source, from where the target's position puts the window.
  JRX_DEVICE void displace(int tap, int (&by)[kSpace]) const {
    Digits digits{tap};
    JRX_UNROLL
    for (int axis = kX; axis >= kZ; --axis) {
      by[axis] = digits.take(windows[axis].taps) * windows[axis].dilation - windows[axis].padding;
    }
  }
};

// Completes the arguments and enqueues all rounds. Returns false, and enqueues nothing, if the
// problem is past the bound or the workspace too small.
template <class Arguments>
bool try_gradient(Job& job, Variant<Arguments> variant, const Work& work, Arguments a,
                  Narrower& narrow) {
  const Parts parts = plan_parts(job, work);
  if (parts.count == 0) return false;
  for (int axis = 0; axis < kSpace; ++axis) {
    const ConvAxis& given = job.problem.axes[axis + 1];
    a.windows[axis] = {narrow.divider(given.taps), narrow(given.stride), narrow(given.dilation),
                       narrow(given.padding)};
  }
  a.weights.buffer = parts.buffer;
  a.batch = narrow(job.gather.axes[0].target_size);
  a.terms = narrow(work.terms);
  a.part_length = narrow(parts.length);
  narrow.require(round_up(work.terms, parts.length) + work.step + kThreads);
  narrow.require(parts.count * work.blocks);
  if (!narrow.all_fit()) return false;

  for (Parts round = parts; a.first_term < a.terms && job.status().ok();) {
    const int64_t parts_left = divide_up(a.terms - a.first_term, parts.length);
    const bool is_first = a.first_term == 0, is_last = parts_left <= parts.count;
    round.count = std::min(parts.count, parts_left);
    a.parts = Divider(static_cast<int>(round.count));
    job.run(variant, work.blocks * round.count, a);
    if (parts.count > 1 || parts.totals) {
      add_parts(job, round, is_first ? nullptr : parts.totals,
                is_last ? job.buffer(Role::kWeights) : Buffer{parts.totals, Dtype::kF64});
    }
    a.first_term += a.parts.divisor() * a.part_length;
  }
  return true;
}

}  // namespace jrx::gpu::conv
