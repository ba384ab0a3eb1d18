#include "cpu/conv/in_place.h"

#include <algorithm>
#include <optional>

#include "cpu/conv/tiles.h"

namespace jrx::cpu::conv {
namespace {

// Each region has its own table of terms, and ends in a partial register tile.
constexpr int64_t kMaxRegions = 32, kPositionsPerRegion = 32, kMaxTableTerms = 1 << 16;
// Leaving out this share of the terms repays any layout.
constexpr double kMuchPadding = 0.1;

// The edges of the source cut a phase into regions, within which the same taps count.
struct Edges {
  double regions = 1;  // the most in any phase
  double padding = 0;  // its share of all terms
};

// None if the regions are too many, or one has no term.
std::optional<Edges> edges_of(const Gather& gather, const Panels& panels) {
  Edges edges;
  double positions = 1, inside = 1;
  for (const GatherAxis& axis : gather.axes) positions *= axis.positions();
  const double table = double(gather.taps) * panels.depth(0) / panels.term_channels();
  const int64_t most_regions = std::clamp<double>(
      std::min(positions / kPositionsPerRegion, kMaxTableTerms / table), 1, kMaxRegions);
  for (const GatherAxis& axis : gather.axes) {
    // The offset of a step past the whole source could overflow.
    if (axis.positions() > 1 && axis.source_step > axis.source_size) return std::nullopt;
    double terms = 0, kept = 0;
    size_t most = 1;
    for (int64_t i = 0; i < axis.phases(); ++i) {
      const Phase phase = trimmed_phase(axis, i);
      const std::vector<Stretch> stretches = stretches_of(axis, phase, most_regions);
      if (stretches.empty() && phase.positions > 0) return std::nullopt;
      for (const Stretch& stretch : stretches) {
        if (stretch.taps == 0) return std::nullopt;
        kept += double(stretch.end - stretch.begin) * stretch.taps;
      }
      terms += double(phase.positions) * phase.taps;
      most = std::max(most, stretches.size());
    }
    edges.regions *= most;
    inside *= kept / std::max(terms, 1.0);
  }
  edges.padding = 1 - inside;
  if (edges.regions > most_regions) return std::nullopt;
  return edges;
}

}  // namespace

InPlace choose_in_place(const FoldedGather& gather, const Microkernels& microkernels, Form form,
                        const Panels& panels, bool for_weights) {
  const auto is_like_a_window = [&](const GatherSide& side, int bytes) {
    return side.channel_stride == 1 && bytes == microkernels.bytes;
  };
  // Pixels that lie a multiple of four lines apart crowd a few sets of the cache. The weights of
  // small groups do not mind, if they use each line once and whole pixels in order.
  const auto suits_cache = [&](const GatherSide& side) {
    return gather.groups * side.channels * microkernels.bytes % (4 * kLineBytes) != 0 ||
           (for_weights && is_of_groups(form) && panels.blocks().size() == 1);
  };
  const int operand_bytes = microkernels.load.from_bytes;

  InPlace in_place{};
  in_place.target = for_weights ? is_like_a_window(gather.target, operand_bytes) &&
                                      panels.loads_only_columns() && suits_cache(gather.target)
                                : is_like_a_window(gather.target, microkernels.store.to_bytes);
  if (gather.is_folded()) in_place.target = false;
  if (!is_like_a_window(gather.source, operand_bytes) || !panels.loads_only_sources()) {
    return in_place;
  }
  const std::optional<Edges> edges = edges_of(gather, panels);
  if (!edges) return in_place;
  if (form == Form::kWide && !for_weights && edges->regions == 1) {
    in_place.source = true;
  } else if (form == Form::kWide && gather.groups == 1) {
    const bool has_stride = gather.axes[kConvAxes - 1].source_step > 1;
    in_place.source = edges->padding >= kMuchPadding ||
                      (!for_weights && (!has_stride || suits_cache(gather.source)));
  } else {
    // Phases take turns only on the same positions, which the edges of an image would undo.
    const bool splits_phases = !for_weights && taps_in_phase(gather) < gather.taps &&
                               gather.axes[kConvAxes - 2].positions() > 1 && edges->regions > 1;
    in_place.source = suits_cache(gather.source) && !splits_phases;
  }
  return in_place;
}

}  // namespace jrx::cpu::conv
