#include "cpu/conv/schedule.h"

#include <algorithm>

#include "cpu/conv/strided.h"

namespace jrx::cpu::conv {
namespace {

// The windows of a tile stay in the second-level cache.
constexpr int64_t kWindowBytes = 320 << 10;
// Or at least in the last one, if the kernel or the stride is huge.
constexpr int64_t kMaxWindowBytes = 4 << 20;
// What one position adds to a window, at most. That leaves a tile a few hundred positions, which
// repay fetching its weights.
constexpr int64_t kPositionBytes = 1024;
constexpr int64_t kLeastPositions = 64, kFewPositions = 256, kMaxPositions = 1024;
// Longer sums are cut into pieces, whose rounding errors grow apart from each other.
constexpr int64_t kMaxTerms = 256;
// Each chunk is a pass over the result, which a shorter sum does not repay.
constexpr int64_t kLeastTerms = 128;
// What the first-level cache keeps of the factors, from one row to the next.
constexpr int64_t kFactorBytes = 16 << 10;
// For wide weights, a line of the source at each of so many pixels must stay there as well.
constexpr int64_t kMaxPixels = 96;
// Phases take turns if the panels of them all fit there.
constexpr int64_t kTurnsBytes = 24 << 10;
// The prefetchers follow neither a phase's pixels, which have gaps, nor several rows at a time.
constexpr int64_t kAheadBytes = 4096;

constexpr int64_t kItemsPerWorker = 4;
// Clearing and adding a part takes as long as multiplying some dozens of positions.
constexpr int64_t kPositionsPerPart = 1024;
// Parts are made until there are so many pieces of work, or they take so much memory.
constexpr int64_t kItemsOfParts = 128, kMaxPartsBytes = 32 << 20;

// Small groups are bound by memory, and so take whole pixels or a few whole planes.
int64_t wanted_columns(const Gather& gather, const Microkernels& microkernels, Form form) {
  int64_t columns = kPositionBytes / microkernels.bytes;
  if (is_of_groups(form)) {
    const bool planar = gather.source.channel_stride > 1 && gather.target.channel_stride > 1;
    return planar ? kPlanes : columns;
  }
  for (const GatherAxis& axis : gather.axes) columns /= axis.phases();
  return std::max<int64_t>(columns, kPositionBytes / 4 / microkernels.bytes);
}

int64_t wanted_depth(const Gather& gather, const Microkernels& microkernels) {
  int64_t depth = kPositionBytes / microkernels.bytes;
  for (const GatherAxis& axis : gather.axes) depth /= std::min(axis.source_step, axis.taps);
  return std::max<int64_t>(depth, kPositionBytes / 8 / microkernels.bytes);
}

}  // namespace

Schedule::Schedule(const ConvProblem& problem, const FoldedGather& planned,
                   const Microkernels& inner, bool weights, const Pool& pool)
    : gather(planned),
      microkernels(inner),
      for_weights(weights),
      costed(cheapest_form(gather, microkernels, for_weights)),
      panels(gather, microkernels, costed.form, wanted_columns(gather, microkernels, costed.form),
             wanted_depth(gather, microkernels)),
      tiling(gather),
      source(gather, microkernels, gather.source.role, costed.form),
      target(gather, microkernels, gather.target.role, costed.form),
      in_place(choose_in_place(gather, microkernels, costed.form, panels, for_weights)) {
  const double copying = (gather.source.size + gather.target.size + gather.weights_size()) / 4.0;
  const double cycles = costed.cycles * gather.taps * tiling.positions() + copying;
  workers = workers_for(std::min(cycles * problem.instances, 1e18), INT64_MAX, pool);
  fit_cache();
  share_out(problem.instances);
  if (!in_place.source) source.lay_out(tiling.size(), panels.most_sources());
  if (!in_place.target) target.lay_out(tiling.size(), panels.most_columns());
  tabulate();
  plan_fetches();
}

void Schedule::recut(int64_t columns, int64_t depth) {
  panels = Panels(gather, microkernels, costed.form, columns, depth);
}

bool Schedule::halve_blocks() {
  if (panels.most_strips() == 1 || gather.is_folded()) return false;
  recut(panels.most_columns() / 2, panels.depth(0));
  return true;
}

bool Schedule::halve_chunks() {
  if (panels.depth(0) <= microkernels.lanes) return false;
  recut(panels.most_columns(), panels.depth(0) / 2);
  return true;
}

void Schedule::fit_cache() {
  // With few positions the weights are most of the traffic, so their panels must fit as well.
  const auto block_bytes = [&] { return panels.most_strips() * panels.bytes(); };
  const auto has_long_sums = [&] {
    return for_weights || taps_in_phase(gather) * panels.depth(0) >= 2 * kLeastTerms;
  };
  while (tiling.positions() <= kFewPositions && block_bytes() > kWindowBytes) {
    if (!halve_blocks() && !(has_long_sums() && halve_chunks())) break;
  }

  const auto source_bytes = [&] { return source.bytes(tiling.size(), panels.most_sources()); };
  const auto bytes = [&] {
    const bool revisits_target = for_weights || !in_place.target || panels.chunks() > 1;
    return source_bytes() +
           (revisits_target ? target.bytes(tiling.size(), panels.most_columns()) : 0);
  };
  while (tiling.positions() > (bytes() > kWindowBytes ? kLeastPositions : kMaxPositions)) {
    tiling.shrink();
  }
  // A large kernel's halo would swamp a smaller tile, so channels give way instead.
  while (is_of_groups(costed.form) ? bytes() > kWindowBytes : source_bytes() > kWindowBytes) {
    if (!(is_of_groups(costed.form) ? halve_blocks() : halve_chunks())) break;
  }
  while (bytes() > kMaxWindowBytes) {
    if (!tiling.shrink()) break;
  }
}

// Cuts the work finer until every thread has a few pieces, first where that costs least.
void Schedule::share_out(int64_t instances) {
  const auto items = [&] {
    const int64_t blocks = instances * panels.blocks().size();
    return blocks * (for_weights ? panels.chunks() * parts : tiling.count());
  };
  if (for_weights) {
    const int64_t part_bytes = panels.count() * panels.bytes();
    const int64_t repaid = tiling.count() * tiling.positions() / kPositionsPerPart;
    parts = std::min({std::max(repaid, kWindowBytes / part_bytes), tiling.count(),
                      divide_up(kItemsOfParts, items()), kMaxPartsBytes / part_bytes / instances});
    parts = std::max<int64_t>(parts, 1);
  }
  const auto is_coarse = [&] { return workers > 1 && items() < kItemsPerWorker * workers; };
  const auto shrink_tiles = [&](int64_t least, int64_t items_per_worker = kItemsPerWorker) {
    while (!for_weights && workers > 1 && items() < items_per_worker * workers &&
           tiling.positions() > least)
      tiling.shrink();
  };
  // With no halo to copy, small tiles cost little, and threads end closer together.
  if (in_place.source && costed.form == Form::kWide) {
    shrink_tiles(kFewPositions / 2, 4 * kItemsPerWorker);
  }
  shrink_tiles(kFewPositions);
  while (is_coarse()) {
    // Other chunks would change the order of an activation's terms, but not of a weight's.
    if (!halve_blocks() &&
        !(for_weights && panels.depth(0) > 2 * microkernels.lanes && halve_chunks()))
      break;
  }
  if (items() < workers || shares_panels()) shrink_tiles(kLeastPositions);
  workers = std::min<int64_t>(workers, items());
}

void Schedule::tabulate() {
  // A phase's taps as (offset in the source window, row-major index), built up axis by axis.
  struct Partial {
    PhaseTable table;
    std::vector<Offsets> taps;
  };
  std::vector<Partial> partials{{{}, {{0, 0}}}};
  for (int axis = 0; axis < kConvAxes; ++axis) {
    const GatherAxis& a = gather.axes[axis];
    std::vector<Partial> longer;
    for (const Partial& before : partials) {
      for (int64_t i = 0; i < a.phases(); ++i) {
        const Phase phase = trimmed_phase(a, i);
        if (phase.positions == 0) continue;
        const std::vector<Stretch> whole{{0, phase.positions, 0, phase.taps}};
        for (const Stretch& stretch : in_place.source ? stretches_of(a, phase) : whole) {
          Partial& next = longer.emplace_back(Partial{before.table, {}});
          next.table.begin[axis] = stretch.begin;
          next.table.end[axis] = stretch.end;
          next.table.target += target.place(axis, phase.target);
          for (const Offsets& tap : before.taps) {
            for (int64_t j = stretch.first_tap; j < stretch.first_tap + stretch.taps; ++j) {
              next.taps.push_back({tap.source + source.place(axis, phase.source + j * a.reach),
                                   tap.other * a.taps + phase.first_tap + j * a.tap_step});
            }
          }
        }
      }
    }
    partials = std::move(longer);
  }

  const int64_t depth = panels.depth(0), last_depth = panels.depth(panels.chunks() - 1);
  const Offsets step{panels.term_channels(), panels.term_channels() * panels.channel_stride()};
  const int64_t terms_of_tap = divide_up(depth, step.source) +
                               (last_depth == depth ? 0 : divide_up(last_depth, step.source));
  // As rows, they are read past their end. A tap of another region could lead out of the source.
  const int64_t spare = for_weights ? kMaxRows : 0;
  int64_t terms = 0;
  for (const Partial& phase : partials) terms += phase.taps.size() * terms_of_tap + 2 * spare;
  taps_.resize(terms);

  Offsets* next = taps_.data();
  const auto list_channels = [&](const Partial& phase, int64_t channels) {
    const Offsets* const begin = next;
    for (const Offsets& tap : phase.taps) {
      Offsets term{tap.source, panels.offset(tap.other)};
      for (int64_t channel = 0; channel < channels; channel += step.source) {
        *next++ = term;
        term = {term.source + step.source, term.other + step.other};
      }
    }
    const Span<Offsets> list{begin, next};
    next = std::fill_n(next, spare, *begin);
    return list;
  };
  for (const Partial& phase : partials) {
    PhaseTable& table = phases_.emplace_back(phase.table);
    table.taps = list_channels(phase, depth);
    table.last_taps = last_depth == depth ? table.taps : list_channels(phase, last_depth);
  }

  strips_ = panels.strips();
  if (for_weights) {
    for (Strip& strip : strips_) {
      std::swap(strip.factors, strip.result);
      strip.columns = strip.vectors * microkernels.lanes;  // a panel has room for all lanes
    }
  }
}

void Schedule::plan_fetches() {
  if (for_weights) return;
  const auto some_positions = [&](const Window& window) {
    return round_up(kAheadBytes, window.steps().back() * microkernels.bytes);
  };
  if (in_place.target && costed.form != Form::kThin) result_ahead_ = some_positions(target);
  if (in_place.source && gather.groups > 1 && !taps_.empty()) {
    const auto is_before = [](Offsets a, Offsets b) { return a.source < b.source; };
    const int64_t farthest = std::max_element(taps_.begin(), taps_.end(), is_before)->source;
    source_ahead_ = farthest * microkernels.bytes + some_positions(source);
  }
}

int64_t Schedule::scratch_panel_bytes() const {
  return shares_panels() ? 0 : panels.most_strips() * panels.bytes();
}

size_t Schedule::scratch_bytes() const {
  const int64_t list_bytes = (tiling.positions() + kMaxRows) * sizeof(Offsets);
  return source.bytes() + target.bytes() + scratch_panel_bytes() + list_bytes;
}

ThreadScratch Schedule::scratch_in(void* memory) const {
  void* const second = advanced(memory, source.bytes(), 1);
  void* const third = advanced(second, target.bytes(), 1);
  Offsets* const list = static_cast<Offsets*>(advanced(third, scratch_panel_bytes(), 1));
  return {memory, second, third, {{}, list, list}};
}

void Schedule::list_positions(const Box& size, PositionList& list) const {
  const Box source_steps = source.steps(), target_steps = target.steps();
  Offsets* next = list.begin;
  for (int64_t n = 0; n < size[0]; ++n) {
    for (int64_t z = 0; z < size[1]; ++z) {
      for (int64_t y = 0; y < size[2]; ++y) {
        for (int64_t x = 0, width = size[3]; x < width; ++x) {
          *next++ = {offset_of({n, z, y, x}, source_steps), offset_of({n, z, y, x}, target_steps)};
        }
      }
    }
  }
  std::fill_n(next, kMaxRows, Offsets{});
  list = {size, list.begin, next};
}

void Schedule::multiply(const Tile& tile, const Block& block, int64_t chunk, PositionList& list,
                        const Arrays& arrays) const {
  Turns turns(!for_weights && phases_.size() > 1 && block.strips * panels.bytes() <= kTurnsBytes);
  for (const PhaseTable& phase : phases_) {
    Box skipped, size;
    for (int axis = 0; axis < kConvAxes; ++axis) {
      skipped[axis] = std::max<int64_t>(phase.begin[axis] - tile.first[axis], 0);
      size[axis] = std::min(phase.end[axis] - tile.first[axis], tile.size[axis]) - skipped[axis];
    }
    if (*std::min_element(size.begin(), size.end()) < 1) continue;
    if (size != list.size) {
      turns.run();
      list_positions(size, list);
    }

    const Span<Offsets> taps = chunk + 1 == panels.chunks() ? phase.last_taps : phase.taps;
    const Span<Offsets> positions{list.begin, list.end};
    const int64_t in_target = phase.target + offset_of(skipped, target.steps());
    Arrays first = arrays;
    first.source = advanced(first.source, offset_of(skipped, source.steps()), microkernels.bytes);
    if (for_weights) {
      first.factors = advanced(first.factors, in_target, microkernels.bytes);
      multiply_in_pieces({first, taps, positions}, block, true, turns);
    } else {
      first.result = advanced(first.result, in_target, microkernels.bytes);
      multiply_in_pieces({first, positions, taps}, block, chunk > 0, turns);
    }
  }
  turns.run();
}

// Narrow strips run together, while their factors fit the cache.
void Schedule::multiply_in_pieces(const Operands& whole, const Block& block, bool accumulate,
                                  Turns& turns) const {
  const int64_t terms = whole.terms.end - whole.terms.begin;
  const int64_t term_bytes = strips_[0].vectors * microkernels.lanes * microkernels.bytes;
  // Packed weights stream in from the second-level cache. A window's pixels lie too far apart.
  int64_t most = for_weights ? std::min(kFactorBytes / term_bytes, kMaxTerms) : kMaxTerms;
  if (for_weights && costed.form == Form::kWide && strips_[0].vectors > 1) {
    most = std::min(most, kMaxPixels);
  }
  const int64_t length = divide_up(terms, divide_up(terms, most));
  // A depthwise term loads a vector for each row as well.
  const int64_t room = costed.form == Form::kDepthwise ? kFactorBytes / 4 : kFactorBytes;
  const int64_t together = std::max<int64_t>(room / (length * term_bytes), 1);

  Product product{};
  static_cast<Operands&>(product) = whole;
  product.source_ahead = source_ahead_;
  product.column_stride = panels.column_stride();
  product.group_sources = gather.source.channels;
  product.group_columns = gather.target.channels;
  const Strip* const last = &strips_[block.first_strip] + block.strips;
  for (const Strip* first = &strips_[block.first_strip]; first != last;
       first = product.strips.end) {
    const Strip* end = first + 1;
    while (end != last && end - first < together && end->vectors == first->vectors) ++end;
    product.strips = {first, end};
    for (int64_t done = 0; done < terms; done += length) {
      product.terms = {whole.terms.begin + done,
                       whole.terms.begin + std::min(done + length, terms)};
      product.accumulate = accumulate || done > 0;
      product.result_ahead = product.accumulate ? 0 : result_ahead_;
      turns.add(microkernels.product(costed.form, first->vectors, for_weights), product);
    }
  }
}

}  // namespace jrx::cpu::conv
