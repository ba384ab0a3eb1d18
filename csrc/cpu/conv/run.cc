// The three convolutions on the CPU, as implicit matrix products.
//
// A piece of work copies a window of its source to the cache, unless it is read where it lies,
// and multiplies it for every phase. For the coarse or the fine array the rows of that product are
// positions, and its terms are taps times channels. For the weights it is the other way round. The
// workspace is the packed weights and two windows a thread, and every offset has 64 bits.
#include "cpu/conv/run.h"

#include <cstring>

#include "cpu/conv/schedule.h"
#include "cpu/conv/strided.h"
#include "cpu/ranges.h"
#include "cpu/workspace.h"

namespace jrx::cpu::conv {
namespace {

// Weights of this size stay in the cache from tile to tile, whichever block comes next.
constexpr int64_t kResidentBytes = 256 << 10;

// A folded target needs a window.
constexpr double kFoldingCost = 1.1;

// Splits the fastest index off a combined one.
int64_t next_index(int64_t& combined, int64_t count) {
  const int64_t index = combined % count;
  combined /= count;
  return index;
}

// Adds in pairs, and leaves the sum in the first part.
template <class T>
void add_parts(void* first, int64_t elements, int64_t stride, int64_t parts) {
  for (int64_t gap = 1; gap < parts; gap *= 2) {
    for (int64_t part = 0; part + gap < parts; part += 2 * gap) {
      T* __restrict const sum = static_cast<T*>(first) + part * stride;
      const T* __restrict const other = sum + gap * stride;
      for (int64_t i = 0; i < elements; ++i) sum[i] += other[i];
    }
  }
}

// Panels are numbered through the parts, instances, chunks and strips, in that order.
class Job {
 public:
  Job(const ConvProblem& problem, const Schedule& schedule, const Pool& pool)
      : problem_(problem),
        schedule_(schedule),
        gather_(schedule.gather),
        microkernels_(schedule.microkernels),
        panels_(schedule.panels),
        pool_(pool),
        panel_count_(problem.instances * panels_.count()),
        shared_bytes_(schedule.shares_panels() ? schedule.parts * panel_count_ * panels_.bytes()
                                               : 0),
        shared_(1, shared_bytes_) {}

  void compute_activations() const {
    if (schedule_.shares_panels()) {
      for_copies(panel_count_, shared_bytes_, [&](int64_t index) { pack(index, shared(index)); });
    }
    if (gather_.has_gaps()) clear_result();

    const int64_t blocks = panels_.blocks().size(), tiles = schedule_.tiling.count();
    const bool tile_by_tile = panels_.count() * panels_.bytes() <= kResidentBytes;
    for_items(problem_.instances * blocks * tiles, [&](int64_t item, ThreadScratch& scratch) {
      const int64_t inner = next_index(item, tile_by_tile ? blocks : tiles);
      const int64_t outer = next_index(item, tile_by_tile ? tiles : blocks);
      compute_tile(item, schedule_.tiling.tile(tile_by_tile ? outer : inner),
                   panels_.blocks()[tile_by_tile ? inner : outer], scratch);
    });
  }

  void compute_weights() const {
    const int64_t blocks = panels_.blocks().size(), parts = schedule_.parts;
    for_items(parts * problem_.instances * panels_.chunks() * blocks, [&](int64_t item,
                                                                          ThreadScratch& scratch) {
      const Block& block = panels_.blocks()[next_index(item, blocks)];
      const int64_t chunk = next_index(item, panels_.chunks()), part = next_index(item, parts);
      compute_part(item, part, block, chunk, scratch);
    });
    if (!schedule_.shares_panels()) return;

    const int64_t size = panels_.bytes() / microkernels_.bytes;
    const auto add = microkernels_.bytes == sizeof(float) ? add_parts<float> : add_parts<double>;
    for_copies(panel_count_, shared_bytes_, [&](int64_t index) {
      add(shared(index), size, panel_count_ * size, parts);
      unpack(index, shared(index));
    });
  }

 private:
  void compute_tile(int64_t instance, const Tile& tile, const Block& block,
                    ThreadScratch& scratch) const {
    const Schedule& s = schedule_;
    void* const array =
        advanced(problem_.result, instance * gather_.target.size, problem_.result_bytes);
    const int64_t origin = offset_of(tile.first, s.target.steps()) + block.target.first;
    void* const target =
        s.in_place.target ? advanced(array, origin, microkernels_.bytes) : scratch.target;
    if (!s.in_place.target && gather_.has_gaps()) s.target.clear(scratch.target);

    for (int64_t chunk = 0; chunk < panels_.chunks(); ++chunk) {
      const void* const source = source_of(instance, tile, panels_.source(block, chunk), scratch);
      const int64_t first = first_panel(instance, chunk, block);
      for (int64_t i = 0; i < block.strips && !s.shares_panels(); ++i) {
        pack(first + i, advanced(scratch.panels, i * panels_.bytes(), 1));
      }
      s.multiply(tile, block, chunk, scratch.positions,
                 {source, s.shares_panels() ? shared(first) : scratch.panels, target});
    }
    if (!s.in_place.target) s.target.store(tile, block.target, scratch.target, array);
  }

  // Where a tile's terms lie, after any copying.
  const void* source_of(int64_t instance, const Tile& tile, Channels channels,
                        ThreadScratch& scratch) const {
    const Window& window = schedule_.source;
    if (channels.count % panels_.term_channels()) window.clear(scratch.source);
    return window.read(tile, channels, operand(gather_.source, instance), scratch.source);
  }

  void compute_part(int64_t instance, int64_t part, const Block& block, int64_t chunk,
                    ThreadScratch& scratch) const {
    const Schedule& s = schedule_;
    const int64_t first = first_panel(instance, chunk, block), tiles = s.tiling.count();
    void* const sums = s.shares_panels() ? shared(part * panel_count_ + first) : scratch.panels;
    std::memset(sums, 0, block.strips * panels_.bytes());

    for (int64_t index = tiles * part / s.parts; index < tiles * (part + 1) / s.parts; ++index) {
      const Tile tile = s.tiling.tile(index);
      const void* const source = source_of(instance, tile, panels_.source(block, chunk), scratch);
      const void* const target =
          s.target.read(tile, block.target, operand(gather_.target, instance), scratch.target);
      s.multiply(tile, block, chunk, scratch.positions, {source, target, sums});
    }
    for (int64_t i = 0; i < block.strips && !s.shares_panels(); ++i) {
      unpack(first + i, advanced(sums, i * panels_.bytes(), 1));
    }
  }

  const void* operand(const GatherSide& side, int64_t instance) const {
    return advanced(problem_.operand(side.role), instance * side.size,
                    microkernels_.load.from_bytes);
  }

  int64_t first_panel(int64_t instance, int64_t chunk, const Block& block) const {
    return instance * panels_.count() + chunk * panels_.strips().size() + block.first_strip;
  }

  void* shared(int64_t index) const { return advanced(shared_.of(0), index * panels_.bytes(), 1); }

  void pack(int64_t index, void* panel) const {
    const int64_t own = next_index(index, panels_.count()), offset = index * gather_.weights_size();
    panels_.pack(own,
                 advanced(problem_.operand(Role::kWeights), offset, microkernels_.load.from_bytes),
                 panel);
  }

  void unpack(int64_t index, const void* panel) const {
    const int64_t own = next_index(index, panels_.count()), offset = index * gather_.weights_size();
    panels_.unpack(own, panel, advanced(problem_.result, offset, problem_.result_bytes));
  }

  void clear_result() const {
    constexpr int64_t kPiece = 1 << 16;
    const int64_t bytes = problem_.instances * gather_.target.size * problem_.result_bytes;
    for_copies(divide_up(bytes, kPiece), bytes, [&](int64_t piece) {
      std::memset(advanced(problem_.result, piece, kPiece), 0,
                  smaller(kPiece, bytes - piece * kPiece));
    });
  }

  // Calls body(index) for each of `count` pieces of memory, which have `bytes` in all.
  template <class Body>
  void for_copies(int64_t count, int64_t bytes, const Body& body) const {
    for_ranges(pool_, workers_for(bytes / 4, count, pool_), count,
               [&](int, int64_t begin, int64_t end) {
                 for (int64_t index = begin; index < end; ++index) body(index);
               });
  }

  template <class Body>
  void for_items(int64_t items, const Body& body) const {
    const Workspace memory(schedule_.workers, schedule_.scratch_bytes());
    for_ranges(pool_, schedule_.workers, items, [&](int worker, int64_t begin, int64_t end) {
      ThreadScratch scratch = schedule_.scratch_in(memory.of(worker));
      for (int64_t item = begin; item < end; ++item) body(item, scratch);
    });
  }

  const ConvProblem& problem_;
  const Schedule& schedule_;
  const Gather& gather_;
  const Microkernels& microkernels_;
  const Panels& panels_;
  const Pool& pool_;
  const int64_t panel_count_;  // in a part
  const int64_t shared_bytes_;
  const Workspace shared_;
};

double cycles_of(const Gather& gather, const Microkernels& microkernels, bool for_weights) {
  int64_t rows = gather.source.channels;
  double positions = 1;
  for (const GatherAxis& axis : gather.axes) {
    rows *= divide_up(axis.taps, axis.phases());
    positions *= axis.positions();
  }
  // For the weights, the taps of a phase times the source's channels fill the rows.
  const double idle = for_weights ? double(round_up(rows, kMaxRows)) / rows : 1;
  return cheapest_form(gather, microkernels, for_weights).cycles * gather.taps * positions * idle;
}

// Either gather lists all terms of the weights' gradient.
FoldedGather cheapest_gather(const ConvProblem& problem, const Microkernels& microkernels) {
  const bool for_weights = problem.result_role == Role::kWeights;
  FoldedGather best{plan_gather(problem, for_weights ? Role::kCoarse : problem.result_role), {}};
  const auto consider = [&](const FoldedGather& other, double handicap) {
    const double cycles = handicap * cycles_of(other, microkernels, for_weights);
    if (cycles < cycles_of(best, microkernels, for_weights)) best = other;
  };
  if (problem.result_role == Role::kCoarse) return best;
  const Gather fine = plan_gather(problem, Role::kFine);
  if (for_weights) consider({fine, {}}, 1);
  if (const std::optional<FoldedGather> other = folded(fine)) consider(*other, kFoldingCost);
  return best;
}

}  // namespace

void run_with(const Microkernels& microkernels, const ConvProblem& problem, const Pool& pool) {
  const bool for_weights = problem.result_role == Role::kWeights;
  const FoldedGather gather = cheapest_gather(problem, microkernels);
  const Schedule schedule(problem, gather, microkernels, for_weights, pool);

  constexpr ConvKernel kKernels[kForms] = {ConvKernel::kWide,    ConvKernel::kThin,
                                           ConvKernel::kGrouped, ConvKernel::kDepthwise,
                                           ConvKernel::kGrouped, ConvKernel::kGrouped};
  count_call(kKernels[static_cast<int>(schedule.costed.form)]);
  const Job job(problem, schedule, pool);
  if (for_weights) return job.compute_weights();
  job.compute_activations();
}

}  // namespace jrx::cpu::conv
