// The weights' gradient for many channels, as an implicit matrix product.
//
// A tile's rows are the taps times the fine array's channels, its columns are channels of the
// coarse array, and its terms are that array's positions. A few threads locate a panel's positions
// for all. Each thread then fetches one vector of rows, whose tap never changes, at four of them,
// and transposes that into the lines. The next panel is on its way from memory while this one is
// multiplied.
#pragma once

#include "gpu/conv/panels.h"
#include "gpu/conv/parts.h"

namespace jrx::gpu::conv {

struct TiledWeightsArguments : GradientViews {
  Positions positions;
  Divider column_tiles, row_tiles, group_count, source_vectors;
  bool along_channels, source_has_vectors, target_has_vectors, allows_tf32;
  int first_block;
};

// What a block sums.
struct GradientTile {
  int first_column, first_vector, group;  // vectors count through the taps and their channels
  int slot, instance, begin;
};

// A position of the coarse array, and the corner of its window in the fine one.
struct alignas(16) Term {
  int64_t source, target;  // past the last term, `target` is negative
  int corner[kSpace];
};

template <class T>
class GradientFetcher {
  static constexpr int kWidth = kPerVector<T>, kDepth = Panels<T>::kDepth;
  static constexpr int kTerms = 4;  // of a thread's rows
  // So many neighbouring vectors take turns at the lines, so that their lanes meet different banks.
  static constexpr int kInterleaved = 4;

 public:
  static constexpr int kLdsBytes = Panels<T>::kLdsBytes + kDepth * sizeof(Term);

  // The row or the column that a line holds.
  JRX_DEVICE static int index_of(unsigned line) {
    constexpr int kSpan = kInterleaved * kWidth;
    return line / kSpan * kSpan + line % kInterleaved * kWidth + line % kSpan / kInterleaved;
  }

  JRX_LONG_DEVICE static GradientTile find_tile(const TiledWeightsArguments& a) {
    GradientTile tile;
    Digits digits{static_cast<int>(a.first_block + blockIdx.x)};
    tile.first_column = digits.take(a.column_tiles) * Panels<T>::kColumns;
    tile.first_vector = digits.take(a.row_tiles) * (kTileRows / kWidth);
    tile.group = digits.take(a.group_count);
    tile.slot = digits.rest;
    tile.begin = a.begin_of(digits.take(a.parts));
    tile.instance = digits.rest;
    return tile;
  }

  JRX_LONG_DEVICE GradientFetcher(const TiledWeightsArguments& arguments, const GradientTile& tile)
      : a_(arguments),
        rows_(take_seat<kDepth / kTerms>()),
        columns_(take_seat<kDepth>()),
        first_sample_(opaque_vector(tile.instance * a_.batch)) {
    const Division row = a_.source_vectors.divide(tile.first_vector + rows_.vector);
    a_.displace(smaller(row.quotient, a_.taps - 1), by_);
    const int source = row.remainder * kWidth;
    sources_left_ = a_.source.channels - source;
    source_ = opaque_vector(a_.source.offset(by_) + a_.source.channel_offset(tile.group, source));

    const int target = tile.first_column + columns_.vector * kWidth;
    targets_left_ = has_columns() ? a_.target.channels - target : 0;
    target_ = opaque_vector(a_.target.channel_offset(tile.group, target));
  }

  // Writes down the terms of the panel that starts at `first`.
  JRX_LONG_DEVICE void locate(int first, int end) const {
    if (threadIdx.x >= kDepth) return;
    const int position = first + threadIdx.x;
    int at[kSpace];
    const int sample = first_sample_ + a_.positions.locate(smaller(position, end - 1), at);
    Term term{};
    JRX_UNROLL
    for (int axis = kZ; axis <= kX; ++axis) term.corner[axis] = at[axis] * a_.windows[axis].stride;
    term.source = sample * a_.source.sample_stride + a_.source.offset(term.corner);
    term.target = position < end ? sample * a_.target.sample_stride + a_.target.offset(at) : -1;
    terms()[threadIdx.x] = term;
  }

  // Starts the loads of those terms. Past the last, they are zero on both sides.
  JRX_LONG_DEVICE void fetch() {
    const ArrayView &source = a_.source, &target = a_.target;
    int64_t offsets[kTerms];
    bool present[kTerms];
    JRX_UNROLL
    for (int i = 0; i < kTerms; ++i) {
      const Term term = terms()[rows_.term * kTerms + i];
      const int* at = term.corner;
      const bool has = source.has({at[kZ] + by_[kZ], at[kY] + by_[kY], at[kX] + by_[kX]});
      present[i] = has & (term.target >= 0);
      offsets[i] = term.source + source_;
    }
    fetch_vectors<T>(source.buffer.data, offsets, present,
                     {source.channel_stride, sources_left_, a_.source_has_vectors}, values_);
    const int64_t position = terms()[columns_.term].target;
    fetch_vectors<T>(target.buffer.data, {position + target_}, {position >= 0 && targets_left_ > 0},
                     {target.channel_stride, targets_left_, a_.target_has_vectors}, factors_);
  }

  JRX_LONG_DEVICE void write_panel() const {
    constexpr int kAtOnce = kTerms < kWidth ? kTerms : kWidth;
    using Run = std::conditional_t<kAtOnce == kWidth, Bits128, Bits64>;
    JRX_UNROLL
    for (int e = 0; e < kWidth; ++e) {
      JRX_UNROLL
      for (int first = 0; first < kTerms; first += kAtOnce) {
        struct {
          T terms[kAtOnce];
        } run;
        JRX_UNROLL
        for (int i = 0; i < kAtOnce; ++i) {
          run.terms[i] = bit_cast<Vector<T>>(values_[first + i]).elements[e];
        }
        T* const place = Panels<T>::term(rows_.line(e), rows_.term * kTerms + first);
        *reinterpret_cast<Run*>(place) = bit_cast<Run>(run);
      }
    }
    if (!has_columns()) return;
    JRX_UNROLL
    for (int e = 0; e < kWidth; ++e) {
      *Panels<T>::term(kTileRows + columns_.line(e), columns_.term) =
          bit_cast<Vector<T>>(factors_[0]).elements[e];
    }
  }

 private:
  struct Seat {
    unsigned vector, term;

    JRX_DEVICE int line(int e) const {
      return (vector / kInterleaved * kWidth + e) * kInterleaved + vector % kInterleaved;
    }
  };

  // Neighbouring lanes differ in what is contiguous in memory.
  template <int kSeats>
  JRX_DEVICE Seat take_seat() const {
    const unsigned thread = threadIdx.x % kThreads;
    if (!a_.along_channels) return {thread / kSeats, thread % kSeats};
    const unsigned rest = thread / kInterleaved;
    return {rest / kSeats * kInterleaved + thread % kInterleaved, rest % kSeats};
  }

  JRX_DEVICE bool has_columns() const { return columns_.vector * kWidth < Panels<T>::kColumns; }

  JRX_DEVICE static Term* terms() {
    return reinterpret_cast<Term*>(dynamic_lds() + Panels<T>::kLdsBytes);
  }

  const TiledWeightsArguments& a_;
  const Seat rows_, columns_;
  const int first_sample_;
  int by_[kSpace], sources_left_, targets_left_;
  int64_t source_, target_;  // what the thread adds to a term's offsets
  Bits128 values_[kTerms], factors_[1];
};

template <class T, class Cores>
JRX_DEVICE void store_tile(const TiledWeightsArguments& a, const TileSums<T, Cores>& sums) {
  using Fetcher = GradientFetcher<T>;
  const GradientTile tile = Fetcher::find_tile(a);
  const WeightsView& weights = a.weights;
  const auto find_row = [&](int line) JRX_LAMBDA {
    const int index = Fetcher::index_of(line);
    const Division row = a.source_vectors.divide(tile.first_vector + index / kPerVector<T>);
    const int tap = row.quotient, source = row.remainder * kPerVector<T> + index % kPerVector<T>;
    return [&, tap, source](int column, const SumOf<T>* quad) JRX_LAMBDA {
      if (tap >= a.taps || source >= a.source.channels) return;
      const int target = tile.first_column + column;
      store_quad<T>(weights.buffer, weights.offset(tile.slot, tile.group, tap, source, target),
                    {weights.target_stride, a.target.channels - target, false}, quad);
    };
  };
  const auto column_of = [](int line) JRX_LAMBDA { return Fetcher::index_of(line); };
  sums.store(weights.target_stride == 1, column_of, find_row);
}

template <class T>
__global__ void JRX_LAUNCH_BOUNDS(kThreads, 2) conv_tiled_weights(TiledWeightsArguments a) {
  with_matrix_cores<T>(a.allows_tf32, [&](auto cores) JRX_LAMBDA {
    constexpr int kDepth = Panels<T>::kDepth;
    const GradientTile tile = GradientFetcher<T>::find_tile(a);
    const int end = smaller(tile.begin + a.part_length, a.terms);
    const int vectors = a.taps * a.source_vectors.divisor() - tile.first_vector;
    GradientFetcher<T> fetcher(a, tile);
    TileSums<T, decltype(cores)> sums(vectors * kPerVector<T>,
                                      a.target.channels - tile.first_column);
    // A panel is located, fetched and multiplied in three successive trips.
    JRX_NO_UNROLL
    for (int first = tile.begin - kDepth;; first += kDepth) {
      if (first >= tile.begin && first < end) fetcher.fetch();
      if (first > tile.begin) sums.add_panel();
      if (first >= end) break;
      __syncthreads();
      if (first >= tile.begin) fetcher.write_panel();
      fetcher.locate(first + kDepth, end);
      __syncthreads();
    }
    store_tile(reloaded(a), sums);
  });
}

inline bool try_tiled_weights(Job& job) {
  return job.visit_type([&](auto type) {
    using T = decltype(type);
    constexpr int kWidth = kPerVector<T>, kDepth = Panels<T>::kDepth;
    Narrower narrow(job.limits.max_index);
    TiledWeightsArguments a{};
    static_cast<Arrays&>(a) = view_problem(job, narrow);
    a.positions = plan_positions(job.gather, narrow);
    a.source_vectors = narrow.divider(divide_up(a.source.channels, kWidth));
    const int64_t rows = int64_t{a.taps} * a.source_vectors.divisor() * kWidth;
    narrow.require(rows + kTileRows);
    a.column_tiles = narrow.divider(divide_up(a.target.channels, Panels<T>::kColumns));
    a.row_tiles = narrow.divider(divide_up(rows, kTileRows));
    a.group_count = narrow.divider(a.groups);
    a.along_channels = runs_along_channels(job.gather);
    a.source_has_vectors = a.source.has_runs_of(kWidth);
    a.target_has_vectors = a.target.has_runs_of(kWidth);
    a.allows_tf32 = job.problem.allows_tf32;

    const int64_t blocks =
        job.problem.instances * a.groups * a.row_tiles.divisor() * a.column_tiles.divisor();
    const int64_t positions = job.gather.axes[0].target_size * a.positions.in_a_sample();
    const Variant<TiledWeightsArguments> variant{conv_tiled_weights<T>,
                                                 GradientFetcher<T>::kLdsBytes};
    return try_gradient(job, variant, {blocks, positions, kDepth, kDepth}, a, narrow);
  });
}

}  // namespace jrx::gpu::conv
