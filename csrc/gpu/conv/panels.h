// The matrix product inside both tiled kernels.
//
// A block sums a tile of 256 rows and 64 columns on the matrix cores. Each row and each column has
// a *line* of 64 bytes in LDS, which holds its terms of the current *panel*. A wave takes as many
// rows as it has lanes, and all columns, so every wave has work if there are only 32 of those. The
// order of a panel's terms is free, so a lane reads 16 bytes of a line for several instructions.
#pragma once

#include "gpu/conv/views.h"

namespace jrx::gpu::conv {

constexpr int kTileRows = kThreads;
constexpr int kLineVectors = 4;
// A tile leaves out whole bands of rows and of columns that do not exist.
constexpr int kBandRows = 64, kBandColumns = 32;
constexpr int kBands = kTileRows / kBandRows;

template <class T>
struct Panels {
  // With more columns, the sums of float64 would not fit in registers.
  static constexpr int kColumns = sizeof(T) == 8 ? kBandColumns : 2 * kBandColumns;
  static constexpr int kDepth = kLineVectors * kPerVector<T>;
  static constexpr int kLdsBytes = (kTileRows + kColumns) * kDepth * sizeof(T);

  // The columns' lines follow the rows'. Neighbouring lines keep their vectors in different orders,
  // which spreads them over the banks without padding.
  JRX_DEVICE static Bits128& vector(int line, int index) {
    const int order = (line & 2) | (line >> 2 & 1);
    return reinterpret_cast<Bits128*>(dynamic_lds())[line * kLineVectors + (index ^ order)];
  }
  JRX_DEVICE static T* term(int line, int index) {
    return reinterpret_cast<T*>(&vector(line, index / kPerVector<T>)) + index % kPerVector<T>;
  }
};

// Starts the loads of 16 bytes of channels at several positions. What does not exist is zero.
template <class T, int kCount>
JRX_LONG_DEVICE void fetch_vectors(const void* data, const int64_t (&offsets)[kCount],
                                   const bool (&present)[kCount], QuadShape shape,
                                   Bits128 (&vectors)[kCount]) {
  const T* const array = static_cast<const T*>(data);
  if (shape.vectorised) {
    JRX_UNROLL
    for (int i = 0; i < kCount; ++i) {
      vectors[i] = Bits128{};
      if (present[i]) vectors[i] = *reinterpret_cast<const Bits128*>(array + offsets[i]);
    }
    return;
  }
  const T* from[kCount];
  JRX_UNROLL
  for (int i = 0; i < kCount; ++i) from[i] = array + select(present[i], offsets[i], int64_t{0});
  const int channels = pinned_vector(shape.channels);
  Vector<T> read[kCount];
  JRX_UNROLL
  for (int e = 0; e < kPerVector<T>; ++e) {
    const int step = e > 0 && e < channels ? shape.stride : 0;
    JRX_UNROLL
    for (int i = 0; i < kCount; ++i) {
      const T element = *(from[i] += step);
      read[i].elements[e] = e < channels ? element : T{};
    }
  }
  JRX_UNROLL
  for (int i = 0; i < kCount; ++i) {
    // Pinned, or a branch could skip the wait for these loads, and the products would have to wait.
    const Bits128 vector = pinned_vector(bit_cast<Bits128>(read[i]));
    vectors[i] = present[i] ? vector : Bits128{};
  }
}

template <class T, class Cores>
class TileSums {
  using A = SumOf<T>;
  static constexpr int kColumns = Panels<T>::kColumns, kRun = Cores::kRun;
  static constexpr int kDown = Cores::kLanes / 16, kAcross = kColumns / 16;
  // A lane reads a *piece* of a line at a time, which lasts for so many instructions.
  static constexpr int kVectors = divide_up(kRun, kPerVector<T>);
  static constexpr int kSteps = kVectors * kPerVector<T> / kRun;
  static constexpr int kPieces = Panels<T>::kDepth / (kSteps * Cores::kDepth);

 public:
  // So many rows and columns exist from the tile's first on.
  JRX_DEVICE TileSums(int rows, int columns) : rows_(rows), columns_(columns) {}

  JRX_DEVICE void add_panel() {
    if (band_ * kBandRows >= rows_) return;
    JRX_NO_UNROLL
    for (int piece = 0; piece < kPieces; ++piece) {
      T left[kDown][kSteps][Cores::kLeft];
      JRX_UNROLL
      for (int i = 0; i < kDown; ++i) {
        JRX_UNROLL
        for (int e = 0; e < Cores::kLeft; e += kRun) {
          read(first_row() + 16 * i, Cores::left(lane(), e), piece, left[i], e);
        }
      }
      add_band<0>(piece, left);
      if constexpr (kColumns > kBandColumns) {
        if (columns_ > kBandColumns) add_band<kBandColumns / 16>(piece, left);
      }
    }
  }

  // Passes the sums through LDS, a band of rows at a time, so that stores follow the array's layout
  // and not the cores'. `column_of` gives the column that a line holds. `find_row(line)` returns
  // what to call with each first column and quad of that row. All threads must call this.
  template <class ColumnOf, class FindRow>
  JRX_DEVICE void store(bool along_columns, ColumnOf column_of, FindRow find_row) const {
    constexpr int kPitch = kColumns + kPerVector<A>;
    static_assert(kBandRows * kPitch * sizeof(A) <= Panels<T>::kLdsBytes);
    A* const table = reinterpret_cast<A*>(dynamic_lds());
    const int row = along_columns ? threadIdx.x / kBands : threadIdx.x % kBandRows;
    const int quad = along_columns ? threadIdx.x % kBands : threadIdx.x / kBandRows;
    JRX_NO_UNROLL
    for (int band = 0; band < kBands && band * kBandRows < rows_; ++band) {
      __syncthreads();
      if (band == band_) {
        JRX_UNROLL
        for (int e = 0; e < Cores::kSums; ++e) {
          const Place place = Cores::sum(lane(), e);
          JRX_UNROLL
          for (int j = 0; j < kAcross; ++j) {
            A* const first = table + (first_row() % kBandRows + place.row) * kPitch +
                             column_of(16 * j + place.column);
            JRX_UNROLL
            for (int i = 0; i < kDown; ++i) first[16 * i * kPitch] = sums_[i][j][e];
          }
        }
      }
      __syncthreads();
      const auto store_quad = find_row(band * kBandRows + row);
      JRX_NO_UNROLL
      for (int at = quad * kQuad; at < smaller(columns_, kColumns); at += kBands * kQuad) {
        A sums[kQuad];
        read_vectorised(table + row * kPitch + at, sums);
        store_quad(at, sums);
      }
    }
  }

 private:
  JRX_DEVICE static int lane() { return threadIdx.x % Cores::kLanes; }
  JRX_DEVICE static int first_row() { return threadIdx.x / Cores::kLanes * Cores::kLanes; }

  // Fills the run that starts at element e, for each step. `place` is its line and its first term.
  template <int kElements>
  JRX_LONG_DEVICE static void read(int first_line, Place place, int piece,
                                   T (&operands)[kSteps][kElements], int e) {
    const int first = (place.column / kRun * kPieces + piece) * kVectors;
    JRX_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      // Lines that are 16 apart have the same order.
      const Bits128* const line = &Panels<T>::vector(place.row, first + v);
      const auto vector = bit_cast<Vector<T>>(line[first_line * kLineVectors]);
      JRX_UNROLL
      for (int i = 0; i < kPerVector<T>; ++i) {
        const int term = v * kPerVector<T> + i;
        operands[term / kRun][e + term % kRun] = vector.elements[i];
      }
    }
  }

  template <int kFirst>
  JRX_DEVICE void add_band(int piece, const T (&left)[kDown][kSteps][Cores::kLeft]) {
    JRX_UNROLL
    for (int j = kFirst; j < kFirst + kBandColumns / 16; ++j) {
      T right[kSteps][Cores::kRight];
      JRX_UNROLL
      for (int e = 0; e < Cores::kRight; e += kRun) {
        read(kTileRows + 16 * j, transposed(Cores::right(lane(), e)), piece, right, e);
      }
      JRX_UNROLL
      for (int step = 0; step < kSteps; ++step) {
        JRX_UNROLL
        for (int i = 0; i < kDown; ++i)
          Cores::multiply_add(left[i][step], right[step], sums_[i][j]);
      }
    }
  }

  const int rows_, columns_;
  const int band_ = opaque_scalar(threadIdx.x / kBandRows);
  A sums_[kDown][kAcross][Cores::kSums] = {};
};

// The positions of one phase, in all samples of an instance.
struct Positions {
  Divider counts[kSpace];

  int64_t in_a_sample() const {
    return int64_t{counts[kZ].divisor()} * counts[kY].divisor() * counts[kX].divisor();
  }
  // Returns the sample.
  JRX_LONG_DEVICE int locate(int position, int (&at)[kSpace]) const {
    Digits digits{position};
    JRX_UNROLL
    for (int axis = kX; axis >= kZ; --axis) at[axis] = digits.take(counts[axis]);
    return digits.rest;
  }
};

inline Positions plan_positions(const Gather& gather, Narrower& narrow) {
  Positions positions;
  for (int axis = 0; axis < kSpace; ++axis) {
    positions.counts[axis] = narrow.divider(gather.axes[axis + 1].positions());
  }
  return positions;
}

}  // namespace jrx::gpu::conv
