// How a gather's channels are cut up, and its weights laid out for the inner loop.
//
// The target's channels are *columns*. A *strip* of them fits the registers, and a *block* of
// strips is what one piece of work computes. A group's source channels are cut into *chunks*. A
// *panel* is the weights of one strip and one chunk, in the order that the inner loop reads them.
#pragma once

#include <vector>

#include "cpu/conv/folding.h"
#include "cpu/conv/microkernels.h"

namespace jrx::cpu::conv {

// The taps that reach one element of the target, on average.
double taps_in_phase(const Gather& gather);

struct Costed {
  Form form;
  double cycles;  // for one tap at one position
};

// The form that wastes the fewest lanes. A weight gradient sums over positions, so it is never
// thin.
Costed cheapest_form(const Gather& gather, const Microkernels& microkernels, bool for_weights);

// Among those of all groups.
struct Channels {
  int64_t first, count;
};

struct Block {
  int64_t first_strip, strips;
  Channels source;  // of the first chunk
  Channels target;
};

class Panels {
 public:
  // Aims for blocks of `columns`, and for chunks of `depth` channels.
  Panels(const FoldedGather& gather, const Microkernels& microkernels, Form form, int64_t columns,
         int64_t depth);

  const std::vector<Block>& blocks() const { return blocks_; }
  // Their offsets count from their block's first channel and first panel.
  const std::vector<Strip>& strips() const { return strips_; }
  int64_t chunks() const { return chunks_; }
  int64_t depth(int64_t chunk) const;
  Channels source(const Block& block, int64_t chunk) const;
  // The most that any block has.
  int64_t most_strips() const { return most_strips_; }
  int64_t most_sources() const { return most_sources_; }
  int64_t most_columns() const { return most_columns_; }

  // The channels that one term of the inner loop takes.
  int term_channels() const;
  // Whether the inner loop's vectors end where the channels of the source do, or of the target.
  bool loads_only_sources() const;
  bool loads_only_columns() const;
  // Within a panel.
  int64_t offset(int64_t tap) const { return gather_->stored_tap(tap) * layout_.tap; }
  int64_t channel_stride() const { return layout_.channel; }
  int64_t column_stride() const { return layout_.column; }

  // Of one panel.
  int64_t bytes() const { return panel_size_ * microkernels_->bytes; }
  // Panels are numbered through the chunks, and within those through the strips.
  int64_t count() const { return chunks_ * static_cast<int64_t>(strips_.size()); }

  void pack(int64_t index, const void* weights, void* panel) const;
  void unpack(int64_t index, const void* panel, void* weights) const;

 private:
  // The part of the weights in a strip: the same columns of some neighbouring groups.
  struct Extent {
    int64_t first_group, groups, first_column, columns;
  };
  struct Strides {
    int64_t group, tap, channel, column;
  };

  void cut_strips();
  void cut_blocks(int64_t columns);
  // Calls visit(sizes, strides and offset in the panel, strides and offset in the weights).
  template <class Visit>
  void locate(int64_t index, const Visit& visit) const;

  const FoldedGather* gather_;
  const Microkernels* microkernels_;
  Form form_;
  int64_t depth_, chunks_;
  Strides layout_;
  int64_t panel_size_;
  int64_t most_strips_ = 0, most_sources_ = 0, most_columns_ = 0;
  std::vector<Extent> extents_;
  std::vector<Strip> strips_;
  std::vector<Block> blocks_;
};

}  // namespace jrx::cpu::conv
