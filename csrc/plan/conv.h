// The geometry of a transposed convolution and its gradients, for the CPU and the GPU.
//
// Three arrays take part: the *coarse* one that a transposed convolution reads, the *fine* one that
// it writes, and the weights. Along each axis, tap k joins coarse element i with fine element
//
//   i * stride + k * dilation - padding
//
// if that exists. Each array is a sum of products of the other two over all such pairs.
#pragma once

#include <cstdint>

#include "plan/census.h"
#include "plan/dtype.h"
#include "plan/rounding.h"

namespace jrx {

enum class ConvKernel {
  kWide,
  kThin,
  kGrouped,
  kDepthwise,
  kDirect,
  kSliding,
  kPlanar,
  kTiled,
  kLarge,
  kCount
};

inline constexpr KernelEntry kConvKernels[] = {
    {"conv_wide", kCpu},       // lanes run along the result's channels, within a group
    {"conv_thin", kCpu},       // lanes run along the channels that are summed
    {"conv_grouped", kCpu},    // a vector holds several small groups
    {"conv_depthwise", kCpu},  // a lane is a group
    {"conv_direct", kGpu},     // operands come straight from memory
    {"conv_sliding", kGpu},    // channels last, from a window in registers
    {"conv_planar", kGpu},     // channels first, from a patch in LDS
    {"conv_tiled", kGpu},      // an implicit product on matrix cores, tiled in LDS
    {"conv_large", kGpu},      // every index has 64 bits
};

enum class Role { kCoarse, kFine, kWeights };

// The batch and three spatial axes. A problem with fewer has axes of size one before its own.
constexpr int kConvAxes = 4;

// Bounds size * stride, taps * dilation and the padding, so that no sum of a few can overflow.
constexpr int64_t kMaxReach = int64_t{1} << 59;

struct ConvAxis {
  int64_t coarse = 1, fine = 1, taps = 1;
  int64_t stride = 1, dilation = 1, padding = 0;
};

struct Activations {
  int64_t channels = 1;  // in one group
  bool channels_first =
      false;                  // [batch][group][channel][space], else [batch][space][group][channel]
  int64_t weight_stride = 0;  // from one of these channels to the next, in the weights
};

// No size is zero. Buffers are dense and aligned to their element. They hold `instances` whole
// problems, one after the other.
struct ConvProblem {
  Role result_role = Role::kFine;
  Dtype dtype = Dtype::kF32;  // of the operands: a float of any width
  int result_bytes = 4;       // a 16-bit float is summed in float32 and stored in 2 or 4 bytes
  bool allows_tf32 = false;   // whether operands of float32 may be rounded to ten bits of fraction

  int64_t instances = 1, groups = 1;
  ConvAxis axes[kConvAxes];
  Activations coarse, fine;
  // The taps of all axes count as one row-major axis of the weights, which `flipped` reverses.
  int64_t group_stride = 0, tap_stride = 0;
  bool flipped = false;

  const void* operands[3] = {};  // by role; null for the result's
  void* result = nullptr;
  void* workspace = nullptr;
  int64_t workspace_bytes = 0;

  constexpr const void* operand(Role role) const { return operands[static_cast<int>(role)]; }
};

// The elements of one axis of a target that the same taps reach. For q < positions and j < taps,
//
//   target[q * target_step + target] has the term
//   source[q * source_step + source + j * reach] * weights[first_tap + j * tap_step]
//
// where a source index out of range stands for zero.
struct Phase {
  int64_t target, source, positions, first_tap, taps;
};

struct GatherAxis {
  int64_t target_size, source_size, taps;
  int64_t target_step, source_step, tap_step, reach;
  int64_t dilation, padding;

  // Those that have a tap. Phase i starts with tap i.
  constexpr int64_t phases() const { return taps < tap_step ? taps : tap_step; }
  // Whether some elements of the target belong to no phase. They are zero.
  constexpr bool has_gaps() const { return phases() < target_step; }
  // No phase has more.
  constexpr int64_t positions() const { return divide_up(target_size, target_step); }

  constexpr Phase phase(int64_t first_tap) const {
    const int64_t shift = first_tap * dilation - padding, steps = divide_down(shift, target_step);
    const int64_t target = shift - steps * target_step;
    // Toward the fine array taps move the target, and toward the coarse one they move the source.
    return {target, reach < 0 ? -steps : steps,
            divide_up(target_size + target_step - target, target_step) - 1, first_tap,
            divide_up(taps - first_tap, tap_step)};
  }
};

// One of a gather's two arrays. Strides count elements.
struct GatherSide {
  Role role;
  int64_t channels;  // in one group; the next group's follow at the same stride
  int64_t channel_stride, strides[kConvAxes], size;
  int64_t weight_stride;
};

// A convolution as each element of a target sees it: a dense sum over the taps of its phase, so
// that no zero between the strides is ever multiplied. The weights' gradient is a sum over the same
// terms, and either gather of a problem lists them all.
struct Gather {
  GatherAxis axes[kConvAxes];
  GatherSide source, target;
  int64_t groups, taps;
  int64_t group_stride, tap_stride;
  bool flipped;

  constexpr int64_t weights_size() const {
    return groups * taps * source.channels * target.channels;
  }
  // Where the tap with this row-major index lies along the weights' axis of taps.
  constexpr int64_t stored_tap(int64_t tap) const { return flipped ? taps - 1 - tap : tap; }
  constexpr bool has_gaps() const {
    return axes[1].has_gaps() || axes[2].has_gaps() || axes[3].has_gaps();
  }
};

// `target` is the coarse or the fine array.
Gather plan_gather(const ConvProblem& problem, Role target);

}  // namespace jrx
