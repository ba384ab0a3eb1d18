#include "cpu/conv/tiles.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "cpu/conv/strided.h"

namespace jrx::cpu::conv {
namespace {

constexpr int kLast = kConvAxes - 1;

}  // namespace

Phase trimmed_phase(const GatherAxis& axis, int64_t index) {
  Phase phase = axis.phase(index);
  const auto misses = [&](int64_t tap) {
    const int64_t first = phase.source + tap * axis.reach;
    return first >= axis.source_size || first + (phase.positions - 1) * axis.source_step < 0;
  };
  while (phase.taps > 1 && misses(phase.taps - 1)) --phase.taps;
  for (; phase.taps > 1 && misses(0); --phase.taps) {
    phase.source += axis.reach;
    phase.first_tap += axis.tap_step;
  }
  return phase;
}

std::vector<Stretch> stretches_of(const GatherAxis& axis, const Phase& phase, size_t most) {
  // A tap lies within the source from one position to another.
  const auto reaches = [&](int64_t tap, int64_t element) {
    const int64_t distance = element - phase.source - tap * axis.reach;
    return std::clamp<int64_t>(-divide_down(-distance, axis.source_step), 0, phase.positions);
  };
  std::vector<Stretch> stretches;
  for (int64_t begin = 0; begin < phase.positions; begin = stretches.back().end) {
    if (stretches.size() == most) return {};
    Stretch& next = stretches.emplace_back(Stretch{begin, phase.positions, 0, 0});
    for (int64_t tap = 0; tap < phase.taps; ++tap) {
      const int64_t enters = reaches(tap, 0), leaves = reaches(tap, axis.source_size);
      if (begin >= leaves) continue;
      next.end = std::min(next.end, begin < enters ? enters : leaves);
      if (begin >= enters && next.taps++ == 0) next.first_tap = tap;
    }
  }
  return stretches;
}

Tiling::Tiling(const Gather& gather)
    : row_preference_(gather.source.channel_stride == 1 && gather.target.channel_stride == 1 ? 4
                                                                                             : 16) {
  for (int axis = 0; axis < kConvAxes; ++axis) whole_[axis] = gather.axes[axis].positions();
  size_ = whole_;
  counts_.fill(1);
}

Tile Tiling::tile(int64_t index) const {
  Tile tile;
  for (int axis = kLast; axis >= 0; index /= counts_[axis--]) {
    tile.first[axis] = index % counts_[axis] * size_[axis];
    tile.size[axis] = std::min(size_[axis], whole_[axis] - tile.first[axis]);
  }
  return tile;
}

// The batch goes first, as it has no halo. Rows are cut last, as they are contiguous.
bool Tiling::shrink() {
  int axis = size_[0] > 1 ? 0 : size_[1] >= size_[2] ? 1 : 2;
  if (axis > 0 && (size_[axis] == 1 || size_[kLast] > row_preference_ * size_[axis])) axis = kLast;
  if (size_[axis] == 1) return false;
  counts_[axis] = divide_up(whole_[axis], size_[axis] - divide_up(size_[axis], 8));
  size_[axis] = divide_up(whole_[axis], counts_[axis]);
  return true;
}

Reach::Reach(int64_t step, std::vector<int64_t> offsets, bool is_last)
    : step_(step), offsets_(std::move(offsets)), waste_(is_last && step > 1 ? 4 : 1) {
  std::sort(offsets_.begin(), offsets_.end());
  offsets_.erase(std::unique(offsets_.begin(), offsets_.end()), offsets_.end());
}

int64_t Reach::dense_slots(int64_t positions) const {
  return (positions - 1) * step_ + offsets_.back() - offsets_.front() + 1;
}

bool Reach::is_dense(int64_t positions) const {
  return divide_up(dense_slots(positions), waste_ * offsets_.size()) <= positions;
}

int64_t Reach::slots(int64_t positions) const {
  return is_dense(positions) ? dense_slots(positions) : positions * offsets_.size();
}

Window::Window(const FoldedGather& gather, const Microkernels& microkernels, Role role, Form form)
    : microkernels_(&microkernels) {
  const bool is_target = role == gather.target.role;
  has_whole_vectors_ = form == Form::kThin && !is_target;
  side_ = is_target ? gather.target : gather.source;
  for (int axis = 0; axis < kConvAxes; ++axis) {
    const GatherAxis& a = gather.axes[axis];
    std::vector<int64_t> offsets;
    for (int64_t i = 0; i < a.phases(); ++i) {
      const Phase phase = trimmed_phase(a, i);
      if (is_target) offsets.push_back(phase.target);
      for (int64_t j = 0; !is_target && j < phase.taps; ++j) {
        offsets.push_back(phase.source + j * a.reach);
      }
    }
    array_size_[axis] = is_target ? a.target_size : a.source_size;
    reaches_[axis] = {is_target ? a.target_step : a.source_step, std::move(offsets), axis == kLast};
    strides_[axis] = side_.strides[axis];
    steps_[axis] = std::min(reaches_[axis].step(), array_size_[axis]) * strides_[axis];
  }
  if (is_target && gather.is_folded()) {
    fold_ = gather.fold;
    array_size_[kLast] = fold_.length;
    std::vector<int64_t> phases(fold_.phases);
    std::iota(phases.begin(), phases.end(), 0);
    reaches_[kLast] = {fold_.phases, std::move(phases), true};
  }
}

// Whole vectors, or less than one. An odd number of cache lines spreads the pixels over all sets of
// the cache.
int64_t Window::pitch(int64_t channels) const {
  if (fold_.phases > 1) return channels / fold_.phases;
  if (channels < microkernels_->lanes && !has_whole_vectors_) return channels;
  const int64_t line = kLineBytes / microkernels_->bytes;
  return channels < 4 * line ? round_up(channels, microkernels_->lanes)
                             : (divide_up(channels, line) | 1) * line;
}

double Window::bytes(const Box& size, int64_t channels) const {
  double bytes = pitch(channels) * microkernels_->bytes;
  for (int axis = 0; axis < kConvAxes; ++axis) bytes *= reaches_[axis].slots(size[axis]);
  return bytes;
}

void Window::lay_out(const Box& size, int64_t channels) {
  size_ = size;
  int64_t elements = pitch(channels);
  for (int axis = kLast; axis >= 0; --axis) {
    strides_[axis] = elements;
    dense_[axis] = reaches_[axis].is_dense(size[axis]);
    steps_[axis] = elements * (dense_[axis] && size[axis] > 1 ? reaches_[axis].step() : 1);
    elements *= reaches_[axis].slots(size[axis]);
  }
  // A strip of groups loads a vector from any channel.
  bytes_ = round_up(elements * microkernels_->bytes + kLineBytes, kLineBytes);
}

int64_t Window::place(int axis, int64_t offset) const {
  if (is_the_array()) return offset * strides_[axis];
  const std::vector<int64_t>& offsets = reaches_[axis].offsets();
  if (dense_[axis]) return (offset - offsets.front()) * strides_[axis];
  const auto line = std::lower_bound(offsets.begin(), offsets.end(), offset) - offsets.begin();
  return line * size_[axis] * strides_[axis];
}

template <int kAxis, class Inside, class Outside>
void Window::walk(const Tile& tile, int64_t in_window, int64_t in_array, const Inside& inside,
                  const Outside& outside) const {
  const int64_t stride = strides_[kAxis], array_stride = side_.strides[kAxis];
  // So many slots from `slot` on hold the elements from `index` on.
  const auto run = [&](int64_t slot, int64_t index, int64_t length) {
    const int64_t begin = std::clamp<int64_t>(-index, 0, length);
    const int64_t end = std::clamp(array_size_[kAxis] - index, begin, length);
    const auto at = [&](int64_t i) { return in_window + (slot + i) * stride; };
    if (begin > 0) outside(at(0), begin * stride);
    if constexpr (kAxis == kLast) {
      if (begin < end) inside(at(begin), in_array + (index + begin) * array_stride, end - begin);
    } else {
      for (int64_t i = begin; i < end; ++i) {
        walk<kAxis + 1>(tile, at(i), in_array + (index + i) * array_stride, inside, outside);
      }
    }
    if (end < length) outside(at(end), (length - end) * stride);
  };

  const std::vector<int64_t>& offsets = reaches_[kAxis].offsets();
  const int64_t step = reaches_[kAxis].step(), positions = tile.size[kAxis];
  const int64_t first = tile.first[kAxis] * step - (kAxis == kLast ? fold_.skipped : 0);
  if (dense_[kAxis]) {
    const int64_t span = offsets.back() - offsets.front() + 1;
    return run(0, first + offsets.front(), (positions - 1) * step + span);
  }
  const int64_t length = step == 1 ? positions : 1;
  for (size_t line = 0; line < offsets.size(); ++line) {
    for (int64_t i = 0; i < positions; i += length) {
      run(line * size_[kAxis] + i, first + i * step + offsets[line], length);
    }
  }
}

void Window::clear(void* window) const { std::memset(window, 0, bytes_); }

template <class Inside, class Outside>
void Window::walk_planes(const Tile& tile, Channels channels, const Inside& inside,
                         const Outside& outside) const {
  channels.count /= fold_.phases;
  const int64_t together = side_.channel_stride == 1 ? channels.count : kPlanes;
  for (int64_t done = 0; done < channels.count; done += together) {
    const int64_t count = std::min(together, channels.count - done);
    walk(
        tile, 0, (channels.first + done) * side_.channel_stride,
        [&](int64_t in_window, int64_t in_array, int64_t length) {
          inside(in_window + done, in_array, length, count);
        },
        [&](int64_t in_window, int64_t elements) {
          if (done == 0) outside(in_window, elements);
        });
  }
}

const void* Window::read(const Tile& tile, Channels channels, const void* array,
                         void* window) const {
  const Copier& copier = microkernels_->load;
  if (is_the_array()) {
    return advanced(array, offset_of(tile.first, steps_) + channels.first, copier.from_bytes);
  }
  const int64_t plane = side_.channel_stride, pixel = strides_[kLast];
  const auto copy = [&](int64_t in_window, int64_t in_array, int64_t length, int64_t count) {
    const void* const from = advanced(array, in_array, copier.from_bytes);
    void* const to = advanced(window, in_window, copier.to_bytes);
    if (plane == 1) return copier.straight({from, to, length, count, side_.strides[kLast], pixel});
    copier.transposed({from, to, count, length, plane, pixel});
  };
  walk_planes(tile, channels, copy, [&](int64_t in_window, int64_t elements) {
    std::memset(advanced(window, in_window, copier.to_bytes), 0, elements * copier.to_bytes);
  });
  return window;
}

void Window::store(const Tile& tile, Channels channels, const void* window, void* array) const {
  const Copier& copier = microkernels_->store;
  const int64_t plane = side_.channel_stride, pixel = strides_[kLast];
  const auto copy = [&](int64_t in_window, int64_t in_array, int64_t length, int64_t count) {
    const void* const from = advanced(window, in_window, copier.from_bytes);
    void* const to = advanced(array, in_array, copier.to_bytes);
    if (plane == 1) return copier.straight({from, to, length, count, pixel, side_.strides[kLast]});
    copier.transposed({from, to, length, count, pixel, plane});
  };
  walk_planes(tile, channels, copy, [](int64_t, int64_t) {});
}

}  // namespace jrx::cpu::conv
