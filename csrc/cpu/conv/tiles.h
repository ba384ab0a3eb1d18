// A *tile* is a box of positions, the same in every phase. A *window* is the part of an array that
// a tile touches, copied to the cache: as accumulators, channels last, with zeros for what lies
// outside. So the inner loop meets one type, one layout and no edge. An array that is like that
// already can be its own window.
#pragma once

#include <array>
#include <vector>

#include "cpu/conv/panels.h"

namespace jrx::cpu::conv {

// With channels first, so many are copied together. Each is a stream for the prefetchers to follow.
constexpr int kPlanes = 16;

using Box = std::array<int64_t, kConvAxes>;

// Without the taps that meet only padding, unless that would leave none.
Phase trimmed_phase(const GatherAxis& axis, int64_t index);

// The positions of a phase, from `begin` to `end`, at which the same taps lie within the source.
struct Stretch {
  int64_t begin, end, first_tap, taps;  // taps count within the phase
};

// They cover the phase. Some may have no tap. There are none if they would be more than `most`.
std::vector<Stretch> stretches_of(const GatherAxis& axis, const Phase& phase,
                                  size_t most = SIZE_MAX);

struct Tile {
  Box first, size;
};

// Covers a gather's positions with tiles of about one size.
class Tiling {
 public:
  explicit Tiling(const Gather& gather);

  const Box& size() const { return size_; }
  int64_t positions() const { return size_[0] * size_[1] * size_[2] * size_[3]; }
  int64_t count() const { return counts_[0] * counts_[1] * counts_[2] * counts_[3]; }
  Tile tile(int64_t index) const;

  // Makes the tiles a little smaller, unless they are single positions.
  bool shrink();

 private:
  Box whole_, size_, counts_;
  int64_t row_preference_;
};

// What the positions along one axis touch: elements position * step + offset.
class Reach {
 public:
  Reach() = default;
  Reach(int64_t step, std::vector<int64_t> offsets, bool is_last);

  // A window has a slot for every element from the first to the last, unless that wastes too many.
  // Then it has a line of slots for each offset.
  bool is_dense(int64_t positions) const;
  int64_t slots(int64_t positions) const;
  int64_t step() const { return step_; }
  const std::vector<int64_t>& offsets() const { return offsets_; }

 private:
  int64_t dense_slots(int64_t positions) const;

  int64_t step_ = 1;
  std::vector<int64_t> offsets_;  // ascending
  int waste_ = 1;
};

class Window {
 public:
  // `role` is that of the gather's source or target.
  Window(const FoldedGather& gather, const Microkernels& microkernels, Role role, Form form);

  // For tiles of this size. A double, since a trial size may be huge.
  double bytes(const Box& size, int64_t channels) const;
  // Gives the window memory of its own. Until then it is the array, and takes no bytes.
  void lay_out(const Box& size, int64_t channels);

  int64_t bytes() const { return bytes_; }
  // In elements: to what a position touches at an offset, and from one position to the next.
  int64_t place(int axis, int64_t offset) const;
  const Box& steps() const { return steps_; }

  void clear(void* window) const;
  // Returns where the tile's first position and channel lie, after any copying.
  const void* read(const Tile& tile, Channels channels, const void* array, void* window) const;
  void store(const Tile& tile, Channels channels, const void* window, void* array) const;

 private:
  bool is_the_array() const { return bytes_ == 0; }
  int64_t pitch(int64_t channels) const;
  // Calls inside(offset in the window, offset in the array, length) for each run along the last
  // axis, and outside(offset in the window, elements) for what the array does not have.
  template <int kAxis = 0, class Inside, class Outside>
  void walk(const Tile& tile, int64_t in_window, int64_t in_array, const Inside& inside,
            const Outside& outside) const;
  // The same for a few planes at a time, or all channels if they come last. Their number is a
  // fourth argument of `inside`.
  template <class Inside, class Outside>
  void walk_planes(const Tile& tile, Channels channels, const Inside& inside,
                   const Outside& outside) const;

  const Microkernels* microkernels_;
  GatherSide side_;
  FoldedGather::Fold fold_;  // of a target
  bool has_whole_vectors_;   // in every pixel, however few its channels
  Box array_size_;
  std::array<Reach, kConvAxes> reaches_;
  Box size_{}, strides_{}, steps_{};
  std::array<bool, kConvAxes> dense_{};
  int64_t bytes_ = 0;
};

}  // namespace jrx::cpu::conv
