#include "cpu/conv/panels.h"

#include <algorithm>
#include <cstring>

#include "cpu/conv/strided.h"

namespace jrx::cpu::conv {
namespace {

// Cycles for one vector's multiply-add. With one vector to a row loads set the pace, and picking
// lanes takes a port from the arithmetic.
constexpr double kWideCycles = 0.5, kOneVectorCycles = 0.7, kPickingCycles = 1.1;
// Adding up the lanes of the groups in a vector, for each of their columns.
constexpr double kSegmentCycles = 0.7;
// Adding up the lanes of one column.
constexpr double kCollapseCycles = 2.5;

// As many as have their columns in one vector, and their first source channels in another.
int64_t groups_in_vector(const Gather& gather, int lanes) {
  return std::min(
      {gather.groups, lanes / gather.target.channels, (lanes - 1) / gather.source.channels + 1});
}

}  // namespace

double taps_in_phase(const Gather& gather) {
  double taps = gather.taps;
  for (const GatherAxis& axis : gather.axes) taps /= axis.phases();
  return taps;
}

Costed cheapest_form(const Gather& gather, const Microkernels& microkernels, bool for_weights) {
  const int64_t sources = gather.source.channels, columns = gather.target.channels;
  const auto cycles = [](int64_t vectors) {
    return vectors == 1 ? kOneVectorCycles : kWideCycles * vectors;
  };
  Costed best{Form::kWide,
              cycles(divide_up(columns, microkernels.lanes)) * sources * gather.groups};
  const auto consider = [&](Form form, double cost) {
    if (cost < best.cycles) best = {form, cost};
  };
  if (const int64_t together = groups_in_vector(gather, microkernels.lanes); together > 1) {
    const double vectors = divide_up(gather.groups, together);
    if (sources == 1 && columns == 1) consider(Form::kDepthwise, kOneVectorCycles * vectors);
    consider(Form::kGrouped, kPickingCycles * sources * vectors);
  }
  if (const Form form = sources == 2 ? Form::kPairs : Form::kQuads;
      (sources == 2 || sources == 4) && gather.groups > 1 &&
      microkernels.product(form, columns, for_weights)) {
    const double adding = for_weights ? 0 : kSegmentCycles * columns / taps_in_phase(gather);
    consider(form,
             (cycles(columns) + adding) * divide_up(gather.groups * sources, microkernels.lanes));
  }
  if (!for_weights && columns < microkernels.lanes && columns < sources) {
    const double taps = taps_in_phase(gather);
    const double summing = cycles(columns) * divide_up(sources, microkernels.lanes);
    consider(Form::kThin, (summing + kCollapseCycles * columns / taps) * gather.groups);
  }
  return best;
}

Panels::Panels(const FoldedGather& gather, const Microkernels& microkernels, Form form,
               int64_t columns, int64_t depth)
    : gather_(&gather), microkernels_(&microkernels), form_(form) {
  const int64_t sources = gather.source.channels;
  const int64_t even = divide_up(sources, divide_up(sources, round_up(depth, microkernels.lanes)));
  depth_ =
      even == sources ? round_up(sources, term_channels()) : round_up(even, microkernels.lanes);
  chunks_ = divide_up(sources, depth_);

  cut_strips();
  const int64_t vectors = strips_[0].vectors, width = vectors * microkernels.lanes;
  if (form == Form::kThin) {
    layout_ = {0, depth_, 1, gather.taps * depth_};
    panel_size_ = vectors * layout_.column;
  } else if (is_segmented(form)) {
    layout_ = {sources, width, 1, microkernels.lanes};
    panel_size_ = gather.taps * layout_.tap;
  } else {
    layout_ = {gather.target.channels, depth_ * width, width, 1};
    panel_size_ = gather.taps * layout_.tap;
  }
  cut_blocks(gather.is_folded() ? gather.target.channels : columns);
}

// Strips are as even as they can be, the widest first.
void Panels::cut_strips() {
  const int64_t groups = gather_->groups, columns = gather_->target.channels;
  const auto add = [&](Extent extent, int64_t vectors) {
    extents_.push_back(extent);
    strips_.push_back({0, 0, 0, int(extent.groups * extent.columns), int(vectors)});
  };
  if (is_of_groups(form_)) {
    const int64_t in_vector = groups_in_vector(*gather_, microkernels_->lanes);
    const bool has_two = form_ == Form::kDepthwise && microkernels_->product(form_, 2, false);
    const int64_t together = has_two ? 2 * in_vector : in_vector;
    for (int64_t group = 0; group < groups; group += together) {
      const int64_t count = std::min(together, groups - group);
      add({group, count, 0, columns}, is_segmented(form_) ? columns : divide_up(count, in_vector));
    }
    return;
  }
  // The columns of a thin strip take a vector each, and end up in the lanes of one.
  const int64_t unit = form_ == Form::kThin ? 1 : microkernels_->lanes;
  const int64_t most = std::min<int64_t>(microkernels_->max_vectors, unit * microkernels_->lanes);
  for (int64_t group = 0; group < groups; ++group) {
    for (int64_t first = 0; first < columns;) {
      const int64_t left = divide_up(columns - first, unit);
      const int64_t vectors = divide_up(left, divide_up(left, most));
      add({group, 1, first, std::min(vectors * unit, columns - first)}, vectors);
      first += vectors * unit;
    }
  }
}

void Panels::cut_blocks(int64_t columns) {
  const int64_t sources = gather_->source.channels;
  // Groups share a block only if their source channels then lie together, with no padding between.
  const bool mixes_groups = chunks_ == 1 && form_ != Form::kThin;
  for (int64_t i = 0; i < static_cast<int64_t>(strips_.size()); ++i) {
    const Extent& extent = extents_[i];
    Strip& strip = strips_[i];
    const Channels source{extent.first_group * sources, extent.groups * depth(0)};
    const Channels target{extent.first_group * gather_->target.channels + extent.first_column,
                          strip.columns};
    const auto joins = [&](const Block& block) {
      const int64_t all_sources = source.first + source.count - block.source.first;
      return block.target.count + target.count <= columns &&
             (source.first == block.source.first || (mixes_groups && all_sources <= 2 * columns));
    };
    if (blocks_.empty() || !joins(blocks_.back())) blocks_.push_back({i, 0, source, target});

    Block& block = blocks_.back();
    strip.source = source.first - block.source.first;
    strip.factors = block.strips++ * panel_size_;
    strip.result = target.first - block.target.first;
    most_strips_ = std::max(most_strips_, block.strips);
    block.source.count = strip.source + source.count;
    block.target.count = strip.result + target.count;
    most_sources_ = std::max(most_sources_, block.source.count);
    most_columns_ = std::max(most_columns_, block.target.count);
  }
}

int Panels::term_channels() const {
  if (is_segmented(form_)) return gather_->source.channels;
  return form_ == Form::kThin ? microkernels_->lanes : 1;
}

bool Panels::loads_only_sources() const {
  const int64_t sources = gather_->source.channels;
  if (form_ == Form::kWide) return true;
  if (form_ == Form::kGrouped) return false;
  return (form_ == Form::kThin ? sources : gather_->groups * sources) % microkernels_->lanes == 0;
}

bool Panels::loads_only_columns() const {
  return std::all_of(strips_.begin(), strips_.end(),
                     [&](const Strip& strip) { return strip.columns % microkernels_->lanes == 0; });
}

int64_t Panels::depth(int64_t chunk) const {
  return std::min(depth_, gather_->source.channels - chunk * depth_);
}

Channels Panels::source(const Block& block, int64_t chunk) const {
  return chunk == 0 ? block.source : Channels{block.source.first + chunk * depth_, depth(chunk)};
}

template <class Visit>
void Panels::locate(int64_t index, const Visit& visit) const {
  const FoldedGather& g = *gather_;
  const int64_t chunk = index / strips_.size(), first = chunk * depth_ * g.source.weight_stride;
  const Extent& extent = extents_[index % strips_.size()];
  Strided packed{layout_.group, layout_.tap, layout_.channel, layout_.column};
  Strided given{g.group_stride, g.tap_stride, g.source.weight_stride, g.target.weight_stride};
  if (!g.is_folded()) {
    return visit(Strided{extent.groups, g.taps, depth(chunk), extent.columns}, packed, 0, given,
                 first + offset_of({extent.first_group, 0, 0, extent.first_column}, given));
  }
  // Phases stand in for groups. A strip may begin and end within one.
  const int64_t channels = g.target.channels / g.fold.phases;
  packed[0] = channels * layout_.column;
  given[0] = g.fold.weight_stride;
  for (int64_t done = 0; done < extent.columns;) {
    const int64_t column = extent.first_column + done, left = extent.columns - done;
    const int64_t phase = column / channels, channel = column % channels;
    const int64_t columns = std::min(channels - channel, left);
    const int64_t phases = columns == channels ? left / channels : 1;
    visit(Strided{phases, g.taps, depth(chunk), columns}, packed, done * layout_.column, given,
          first + g.fold.first_weight + offset_of({phase, 0, 0, channel}, given));
    done += phases * columns;
  }
}

void Panels::pack(int64_t index, const void* weights, void* panel) const {
  const Copier& load = microkernels_->load;
  // A thin product adds up every lane. In the others, what lies past the columns is never stored.
  if (form_ == Form::kThin) std::memset(panel, 0, bytes());
  locate(index, [&](Strided sizes, Strided packed, int64_t place, Strided given, int64_t offset) {
    copy_strided(load, sizes, advanced(weights, offset, load.from_bytes), given,
                 advanced(panel, place, load.to_bytes), packed);
  });
}

void Panels::unpack(int64_t index, const void* panel, void* weights) const {
  const Copier& store = microkernels_->store;
  locate(index, [&](Strided sizes, Strided packed, int64_t place, Strided given, int64_t offset) {
    copy_strided(store, sizes, advanced(panel, place, store.from_bytes), packed,
                 advanced(weights, offset, store.to_bytes), given);
  });
}

}  // namespace jrx::cpu::conv
