// Adds up a tile's terms into a line of LDS. A thread owns 16 aligned bytes of every term, however
// the tile itself is aligned; what lies outside the tile is dropped.
#pragma once

#include "gpu/wave/vectors.h"
#include "numeric/narrow_float.h"
#include "plan/sum.h"

namespace jrx::gpu {

constexpr int kSumThreads = 256;
constexpr int kLineCapacity = 4096;

// Accumulators in LDS, with a gap after every 32 so that no power-of-two stride shares banks.
template <class A>
struct Line {
  A* sums;

  static constexpr int size_for(int width) { return width + width / 32; }
  JRX_DEVICE A& operator[](unsigned i) const { return sums[i + i / 32]; }
};

template <class A, class In>
JRX_DEVICE A widened(In x) {
  if constexpr (std::is_same_v<In, Half>) {
    return from_half<float>(uint32_t{static_cast<uint16_t>(x)});
  } else if constexpr (std::is_same_v<In, Bfloat>) {
    return from_bfloat<float>(uint32_t{static_cast<uint16_t>(x)});
  } else {
    return static_cast<A>(x);
  }
}

template <class In, class A>
class TermAdder {
  static constexpr int kEach = kPerVector<In>;
  static constexpr int kInFlight = 4;

 public:
  JRX_DEVICE TermAdder(const In* operand, int64_t elements, Line<A> line)
      : operand_(operand), elements_(elements), line_(line) {}

  // Rows `period` apart are aligned alike. Ends with a barrier.
  JRX_DEVICE void add(const SumPlan& plan, const SumTile& tile, int period) const {
    if (plan.rows == 1 && !plan.folded_run) return copy(tile);
    JRX_NO_UNROLL
    for (int pass = 0; pass < period && tile.rows.begin + pass < tile.rows.end; ++pass) {
      const int64_t start = tile.offset + (tile.rows.begin + pass) * plan.row_stride;
      const int64_t stride = period * plan.row_stride;
      const int64_t rows =
          (tile.rows.end - tile.rows.begin - pass + period - 1) >> __popc(period - 1);
      const int shift = misalignment(start);
      // A folded line wraps around, so it needs no extra vector but an extra step.
      const int end = plan.folded_run ? tile.width - shift : tile.width;
      JRX_NO_UNROLL
      for (int column = threadIdx.x * kEach - shift; column < end; column += kSumThreads * kEach) {
        A sums[kEach] = {};
        if (plan.folded_run) {
          const int64_t steps = tile.steps.end - tile.steps.begin + (tile.steps.end == plan.steps);
          JRX_NO_UNROLL
          for (int64_t run = start; run < start + rows * stride; run += stride) {
            add_series(run + tile.steps.begin * tile.width + column, tile.width, steps,
                       {run, run + tile.run}, sums);
          }
        } else {
          add_series(start + column, stride, rows, {0, elements_}, sums);
        }
        JRX_UNROLL
        for (int e = 0; e < kEach; ++e) {
          const int at = plan.folded_run && column + e < 0 ? column + e + tile.width : column + e;
          if (at >= 0 && at < tile.width) line_[at] = pass ? line_[at] + sums[e] : sums[e];
        }
      }
      __syncthreads();
    }
  }

 private:
  JRX_DEVICE int misalignment(int64_t index) const {
    return reinterpret_cast<uintptr_t>(operand_ + index) % 16 / sizeof(In);
  }

  JRX_DEVICE static A element(Bits128 bits, int e) {
    return widened<A>(bit_cast<Vector<In>>(bits).elements[e]);
  }

  JRX_DEVICE Bits128 load(int64_t at) const {
    return *reinterpret_cast<const Bits128*>(operand_ + at);
  }

  JRX_DEVICE static bool is_within(int64_t at, Range bounds) {
    return at >= bounds.begin && at + kEach <= bounds.end;
  }

  // Adds the part of a vector that lies within the bounds.
  JRX_DEVICE void add_part(int64_t at, Range bounds, A* sums) const {
    const int first = static_cast<int>(larger(bounds.begin - at, int64_t{0}));
    const int end = static_cast<int>(larger(smaller(bounds.end - at, int64_t{kEach}), int64_t{0}));
    JRX_UNROLL
    for (int e = 0; e < kEach; ++e) {
      if (e >= first && e < end) sums[e] += widened<A>(operand_[at + e]);
    }
  }

  // Adds `count` vectors, `stride` apart. Only the first and the last few may cross the bounds.
  JRX_DEVICE void add_series(int64_t at, int64_t stride, int64_t count, Range bounds,
                             A* sums) const {
    JRX_NO_UNROLL
    while (count > 0) {
      if (count >= kInFlight && at >= bounds.begin &&
          is_within(at + (kInFlight - 1) * stride, bounds)) {
        Bits128 held[kInFlight];
        JRX_UNROLL
        for (int i = 0; i < kInFlight; ++i) held[i] = load(at + i * stride);
        JRX_UNROLL
        for (int e = 0; e < kEach; ++e) {
          sums[e] += (element(held[0], e) + element(held[1], e)) +
                     (element(held[2], e) + element(held[3], e));
        }
        at += kInFlight * stride;
        count -= kInFlight;
        continue;
      }
      if (is_within(at, bounds)) {
        const Bits128 bits = load(at);
        JRX_UNROLL
        for (int e = 0; e < kEach; ++e) sums[e] += element(bits, e);
      } else {
        add_part(at, bounds, sums);
      }
      at += stride;
      --count;
    }
  }

  // A tile of one term, whose loads are all in flight at once.
  JRX_DEVICE void copy(const SumTile& tile) const {
    constexpr int kStep = kSumThreads * kEach, kLoads = kLineCapacity / kStep;
    const int head = smaller((kEach - misalignment(tile.offset)) % kEach, tile.width);
    const int tail = head + (tile.width - head) / kEach * kEach;
    const int first = head + threadIdx.x * kEach;
    Bits128 held[kLoads] = {};
    JRX_UNROLL
    for (int i = 0; i < kLoads; ++i) {
      if (first + i * kStep < tail) held[i] = load(tile.offset + first + i * kStep);
    }
    const int odd = static_cast<int>(threadIdx.x) < head ? threadIdx.x : threadIdx.x - head + tail;
    if (odd < tile.width) line_[odd] = widened<A>(operand_[tile.offset + odd]);
    JRX_UNROLL
    for (int i = 0; i < kLoads; ++i) {
      if (first + i * kStep >= tail) continue;
      JRX_UNROLL
      for (int e = 0; e < kEach; ++e) line_[first + i * kStep + e] = element(held[i], e);
    }
    __syncthreads();
  }

  const In* const operand_;
  const int64_t elements_;
  const Line<A> line_;
};

}  // namespace jrx::gpu
