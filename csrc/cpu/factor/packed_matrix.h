// One matrix in scratch memory with vectors along its lines, and its way in and out.
#pragma once

#include "cpu/shuffle.h"
#include "plan/rounding.h"

namespace jrx::cpu::JRX_ISA {

// Lines of vectors, padded with zeros. A complex vector's imaginary parts follow its real ones.
template <class E>
struct PackedMatrix {
  using T = ScalarOf<E>;

  E* packs;
  int64_t pitch;

  // The vectors in a line of n entries, the lines of a padded matrix, and a pitch that spreads a
  // column over all cache sets.
  JRX_INLINE static int width_for(int n) { return divide_up(n, kLanes<E>); }
  JRX_INLINE static int64_t lines_for(int n) { return width_for(n) * kLanes<E>; }
  JRX_INLINE static int64_t pitch_for(int n) { return width_for(n) | 1; }

  JRX_INLINE E* line(int i) const { return packs + i * pitch; }

  JRX_INLINE T* entry(int i, unsigned j) const {
    if constexpr (!kIsComplex<E>) return reinterpret_cast<T*>(line(i)) + j;
    return reinterpret_cast<T*>(line(i) + j / kLanes<E>) + j % kLanes<E>;
  }

  JRX_INLINE static E broadcast(const T* entry) {
    if constexpr (kIsComplex<E>) {
      return {RealOf<E>(entry[0]), RealOf<E>(entry[kLanes<E>])};
    } else {
      return E(*entry);
    }
  }
};

// Which lanes of vector `pack` of a line lie at `index` or beyond.
template <class E>
JRX_INLINE MaskOf<E> lanes_from(int index, int pack) {
  return RealOf<E>::lane_indices() >= RealOf<E>(static_cast<ScalarOf<E>>(index - pack * kLanes<E>));
}

// The lane that holds entry `index` of a line.
template <class E>
JRX_INLINE MaskOf<E> lane_at(unsigned index) {
  return RealOf<E>::lane_indices() == RealOf<E>(static_cast<ScalarOf<E>>(index % kLanes<E>));
}

// Copies row i of a matrix in, from vector `begin` to `end`, and shows each to see(j, vector).
template <class E, class See>
JRX_INLINE void load_row(const ScalarOf<E>* matrix, int n, int i, int begin, int end,
                         PackedMatrix<E> a, const See& see) {
  const ScalarOf<E>* const row = matrix + int64_t{i} * n * kParts<E>;
  const int full = n / kLanes<E>;
  for (int j = begin; j < smaller(end, full); ++j) {
    see(j, a.line(i)[j] = load_pack<E>(row + j * kLanes<E> * kParts<E>));
  }
  if (full < end) {
    // A whole vector may be read wherever the following rows make room for it.
    const int readable = (n - i) * n - full * kLanes<E>;
    const E last = load_pack<E>(row + full * kLanes<E> * kParts<E>, readable);
    see(full, a.line(i)[full] = select(lanes_from<E>(n, full), E(0), last));
  }
}

template <class E>
JRX_INLINE void clear_padding_rows(int n, PackedMatrix<E> a) {
  for (int i = n; i < a.lines_for(n); ++i) {
    for (int j = 0; j < a.width_for(n); ++j) a.line(i)[j] = E(0);
  }
}

// Writes a matrix, given pack(i, j). Each row's last vector runs over into the next, if there is
// room.
template <class E, class Pack>
JRX_INLINE void store_rows(ScalarOf<E>* matrix, int n, const Pack& pack) {
  for (int i = 0; i < n; ++i, matrix += n * kParts<E>) {
    for (int j = 0; j * kLanes<E> < n; ++j) {
      store_pack<E>(pack(i, j), matrix + j * kLanes<E> * kParts<E>, (n - i) * n - j * kLanes<E>);
    }
  }
}

// Transposes the square of vector `pack` of the lines from `first` on. Calls put(lane, vector).
template <class E, class Put>
JRX_INLINE void transpose_square(PackedMatrix<E> a, int first, int pack, const Put& put) {
  using V = RealOf<E>;
  const auto* const corner = a.entry(first, pack * kLanes<E>);
  const int64_t stride = a.pitch * kLanes<E> * kParts<E>;
  V columns[kParts<E>][kLanes<E>];
  JRX_UNROLL
  for (int part = 0; part < kParts<E>; ++part) {
    load_columns<kLanes<E>>(corner + part * kLanes<E>, stride, columns[part]);
  }
  JRX_UNROLL
  for (int lane = 0; lane < kLanes<E>; ++lane) {
    if constexpr (kIsComplex<E>) {
      put(lane, E(columns[0][lane], columns[1][lane]));
    } else {
      put(lane, columns[0][lane]);
    }
  }
}

// Transposes a matrix of `width` by `width` squares where it lies.
template <class E>
void transpose(PackedMatrix<E> a, int width) {
  for (int i = 0; i < width; ++i) {
    for (int j = 0; j <= i; ++j) {
      E lower[kLanes<E>];
      transpose_square(a, i * kLanes<E>, j, [&](int lane, E column) { lower[lane] = column; });
      transpose_square(a, j * kLanes<E>, i,
                       [=](int lane, E column) { a.line(i * kLanes<E> + lane)[j] = column; });
      for (int lane = 0; lane < kLanes<E>; ++lane) a.line(j * kLanes<E> + lane)[i] = lower[lane];
    }
  }
}

}  // namespace jrx::cpu::JRX_ISA
