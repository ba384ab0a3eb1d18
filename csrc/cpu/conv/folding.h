// A transposed convolution with few channels fills few lanes. But if its stride divides its taps,
// neighbouring elements of the fine array have the same sources. Along the last axis they can then
// count as the channels of one element, of a convolution without a stride.
#pragma once

#include <optional>

#include "plan/conv.h"

namespace jrx::cpu::conv {

// The target's strides and size remain those of the array.
struct FoldedGather : Gather {
  struct Fold {
    int64_t phases = 1;   // in one element of the target, each with all channels of the array
    int64_t length = 0;   // of the array's last axis
    int64_t skipped = 0;  // phases of the first element that lie before the array
    int64_t first_weight = 0, weight_stride = 0;  // of the phases
  } fold;

  bool is_folded() const { return fold.phases > 1; }
};

std::optional<FoldedGather> folded(const Gather& gather);

}  // namespace jrx::cpu::conv
