#include "cpu/conv/folding.h"

namespace jrx::cpu::conv {
namespace {

// They all go into one block.
constexpr int64_t kMaxColumns = 256;

}  // namespace

std::optional<FoldedGather> folded(const Gather& gather) {
  const GatherAxis& a = gather.axes[kConvAxes - 1];
  const int64_t phases = a.target_step;
  if (gather.groups > 1 || phases == 1 || a.dilation > 1 || a.taps % phases != 0 ||
      gather.target.channels > kMaxColumns / phases) {
    return std::nullopt;
  }
  const int64_t padding = divide_down(a.padding, phases), skipped = a.padding - padding * phases;
  FoldedGather result{gather, {phases, a.target_size, skipped, 0, gather.tap_stride}};
  if (gather.flipped) {
    result.fold.first_weight = (phases - 1) * gather.tap_stride;
    result.fold.weight_stride = -gather.tap_stride;
  }
  GatherAxis& axis = result.axes[kConvAxes - 1];
  axis.target_size = divide_up(a.target_size + skipped, phases);
  axis.taps /= phases;
  axis.target_step = axis.tap_step = 1;
  axis.padding = padding;
  result.target.channels *= phases;
  result.taps /= phases;
  result.tap_stride *= phases;
  return result;
}

}  // namespace jrx::cpu::conv
