// Copies between arrays and tiles, which convert 16-bit floats and may transpose. T is the
// accumulator's type, and one of From and To. They touch no element that they do not copy.
#pragma once

#include "cpu/accumulators.h"
#include "cpu/conv/microkernels.h"
#include "cpu/shuffle.h"

namespace jrx::cpu::JRX_ISA {

// A copy waits on memory, and the prefetchers stop at each page and at each gap between lines.
constexpr int kStraightAheadBytes = 1024;

template <class T, class From, class To>
void copy_straight(const conv::Copy& copy) {
  auto [from_first, to_first, lines, length, from_stride, to_stride] = copy;
  const bool is_one_run = from_stride == length && to_stride == length;
  if (is_one_run) length *= std::exchange(lines, 1);
  const int64_t whole = length / kSums<T> * kSums<T>, rest = length - whole;
  const int64_t ahead =
      is_one_run ? kStraightAheadBytes
                 : (kStraightAheadBytes / (length * sizeof(From)) + 1) * from_stride * sizeof(From);
  for (int64_t i = 0; i < lines; ++i) {
    const From* const from = static_cast<const From*>(from_first) + i * from_stride;
    To* const to = static_cast<To*>(to_first) + i * to_stride;
    for (int64_t j = 0; j < whole; j += kSums<T>) {
      fetch_ahead<Cache::kFirst>(from + j, ahead);
      store_sums(load_sums<T>(from + j), to + j, kSums<T>);
    }
    if (rest) store_sums(load_sums<T>(from + whole, rest), to + whole, rest);
  }
}

// The lines of a square lie far apart, and the prefetchers are slow to notice so many streams.
constexpr int kTransposedAheadBytes = 128;

template <class T, class From, class To>
JRX_INLINE void transpose_square(const From* from, To* to, int lines, int length,
                                 int64_t from_stride, int64_t to_stride) {
  Vec<T> square[kSums<T>];
  JRX_UNROLL
  for (int i = 0; i < kSums<T>; ++i) {
    square[i] = i < lines ? load_sums<T>(from, length) : Sums<T>{};
    from = settled(from + (i + 1 < lines ? from_stride : 0));
  }
  transpose(square);
  JRX_UNROLL
  for (int j = 0; j < kSums<T>; ++j) {
    fetch_ahead<Cache::kSecond>(to, kTransposedAheadBytes);
    store_sums(square[j].raw, to, lines);
    if (j + 1 == length) break;
    to = settled(to + to_stride);
  }
}

template <class T, class From, class To>
void copy_transposed(const conv::Copy& copy) {
  constexpr int kSide = kSums<T>;
  const auto [from_first, to_first, lines, length, from_stride, to_stride] = copy;
  for (int64_t i = 0; i < lines; i += kSide) {
    for (int64_t j = 0; j < length; j += kSide) {
      const From* const from = static_cast<const From*>(from_first) + i * from_stride + j;
      To* const to = static_cast<To*>(to_first) + j * to_stride + i;
      if (i + kSide <= lines && j + kSide <= length) {
        transpose_square<T>(from, to, kSide, kSide, from_stride, to_stride);
      } else {
        transpose_square<T>(from, to, smaller(lines - i, int64_t{kSide}),
                            smaller(length - j, int64_t{kSide}), from_stride, to_stride);
      }
    }
  }
}

}  // namespace jrx::cpu::JRX_ISA
