// A gather cut into pieces of work that fit the cache, with the tables that the inner loop reads.
#pragma once

#include "cpu/conv/in_place.h"
#include "cpu/conv/tiles.h"
#include "cpu/conv/turns.h"
#include "cpu/parallel.h"

namespace jrx::cpu::conv {

// One phase of every axis, or one stretch of each.
struct PhaseTable {
  Box begin, end;                 // of its positions
  int64_t target;                 // from a position to its element of the target
  Span<Offsets> taps, last_taps;  // in the schedule's table, for a whole chunk and for the last one
};

// The positions that a phase has in a tile, as offsets into the source and the target.
struct PositionList {
  Box size{};
  Offsets *begin = nullptr, *end = nullptr;
};

// What one thread works in.
struct ThreadScratch {
  void *source, *target, *panels;
  PositionList positions;
};

class Schedule {
 public:
  // `for_weights` schedules the weights' gradient, which reads the gather's target.
  Schedule(const ConvProblem& problem, const FoldedGather& gather, const Microkernels& microkernels,
           bool for_weights, const Pool& pool);
  Schedule(const Schedule&) = delete;

  const FoldedGather& gather;
  const Microkernels& microkernels;
  const bool for_weights;
  const Costed costed;
  int workers;
  Panels panels;
  Tiling tiling;
  Window source, target;
  const InPlace in_place;
  // The weights' gradient is summed in so many parts. Neither they nor their tiles depend on the
  // number of threads, so the bits do not.
  int64_t parts = 1;

  // Whether several pieces of work use a panel. Otherwise it lives in a thread's scratch, and so in
  // cache.
  bool shares_panels() const { return (for_weights ? parts : tiling.count()) > 1; }

  size_t scratch_bytes() const;
  ThreadScratch scratch_in(void* memory) const;

  // Multiplies one block, for all phases of a tile. The pointers lead to the tile's first position
  // and the block's first channel, and to its first panel. Panels are the factors, or for the
  // weights the result.
  void multiply(const Tile& tile, const Block& block, int64_t chunk, PositionList& list,
                const Arrays& arrays) const;

 private:
  void fit_cache();
  void recut(int64_t columns, int64_t depth);
  // These return whether they could.
  bool halve_blocks();
  bool halve_chunks();
  void share_out(int64_t instances);
  void tabulate();
  void plan_fetches();
  void list_positions(const Box& size, PositionList& list) const;
  void multiply_in_pieces(const Operands& whole, const Block& block, bool accumulate,
                          Turns& turns) const;

  int64_t scratch_panel_bytes() const;

  std::vector<PhaseTable> phases_;
  std::vector<Offsets> taps_;  // a channel of a tap: its offsets in the source window and the panel
  std::vector<Strip> strips_;
  int64_t source_ahead_ = 0, result_ahead_ = 0;
};

}  // namespace jrx::cpu::conv
