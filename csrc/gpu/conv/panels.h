// The matrix product inside both tiled kernels.
//
// A block sums a tile of 128 rows and 64 columns from two panels in LDS, 16 terms deep. Its threads
// form a square of 16, and each keeps two quads of rows by one of columns in registers, so three
// vector reads feed 32 multiply-adds.
#pragma once

#include "gpu/conv/views.h"

namespace jrx::gpu::conv {

constexpr int kSide = 16;
constexpr int kRowQuads = 2, kSeatRows = kRowQuads * kQuad;
constexpr int kTileColumns = kSide * kQuad, kTileRows = kRowQuads * kTileColumns;
constexpr int kPanelDepth = 16;
static_assert(kSide * kSide == kThreads && kPanelDepth == kSide);

// A thread's place in the square.
struct Seat {
  int channel, position;
};

// Neighbouring lanes differ in what is contiguous in memory.
JRX_DEVICE Seat take_seat(bool along_channels) {
  const int low = threadIdx.x % kSide, high = threadIdx.x / kSide;
  return along_channels ? Seat{low, high} : Seat{high, low};
}

template <class A>
class Panels {
  // The extra quad moves each term to other banks.
  static constexpr int kPitch = kTileRows + kTileColumns + kQuad;
  static constexpr int kTermsInFlight = 2;

 public:
  static constexpr int kLdsBytes = kPanelDepth * kPitch * sizeof(A);

  // The first row of one of a thread's quads.
  JRX_DEVICE static int row_of(int seat, int quad) { return (quad * kSide + seat) * kQuad; }

  JRX_DEVICE static A* rows(int term) {
    return reinterpret_cast<A*>(dynamic_lds()) + term * kPitch;
  }
  JRX_DEVICE static A* columns(int term) { return rows(term) + kTileRows; }

  JRX_DEVICE static void multiply(int row_seat, int column_seat, A (&sums)[kSeatRows][kQuad]) {
    JRX_NO_UNROLL
    for (int first = 0; first < kPanelDepth; first += kTermsInFlight) {
      JRX_UNROLL
      for (int term = 0; term < kTermsInFlight; ++term) {
        A column[kQuad];
        read_vectorised(columns(first + term) + column_seat * kQuad, column);
        JRX_UNROLL
        for (int quad = 0; quad < kRowQuads; ++quad) {
          A row[kQuad];
          read_vectorised(rows(first + term) + row_of(row_seat, quad), row);
          JRX_UNROLL
          for (int r = 0; r < kQuad; ++r) add_scaled(sums[quad * kQuad + r], row[r], column);
        }
      }
    }
  }
};

// The positions of one phase, in all samples of an instance.
struct Positions {
  Divider counts[kSpace];

  int64_t in_a_sample() const {
    return int64_t{counts[kZ].divisor()} * counts[kY].divisor() * counts[kX].divisor();
  }
  // Returns the sample.
  JRX_DEVICE int locate(int position, int (&at)[kSpace]) const {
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
