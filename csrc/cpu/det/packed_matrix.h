// One matrix in scratch memory with vectors along its lines, and its way in and out.
#pragma once

#include "cpu/det/batch.h"
#include "numeric/range.h"

namespace jrx::cpu::JRX_ISA {

// Lines of vectors, padded with zeros. A complex vector's imaginary parts follow its real ones.
template <class E>
struct PackedMatrix {
  using T = ScalarOf<E>;

  E* packs;
  int64_t pitch;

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

// Copies a matrix in by rows, and says whether it needs balancing. `columns` is a line of scratch.
template <class E>
bool load_rows(const ScalarOf<E>* source, int n, PackedMatrix<E> a, RealOf<E>* columns) {
  using V = RealOf<E>;
  const int width = divide_up(n, kLanes<E>), full = n / kLanes<E>;
  const MaskOf<E> padding = lanes_from<E>(n, width - 1);
  for (int j = 0; j < width; ++j) columns[j] = V(0);
  RangeCheck<V> check;
  for (int i = 0; i < n; ++i, source += n * kParts<E>) {
    V norm(0);
    const auto put = [&](int j, E pack) {
      a.line(i)[j] = pack;
      norm = norm + magnitude(pack);
      columns[j] = columns[j] + magnitude(pack);
    };
    for (int j = 0; j < full; ++j) put(j, load_pack<E>(source + j * kLanes<E> * kParts<E>));
    if (full < width) {
      // A whole vector may be read wherever the following rows make room for it.
      const int readable = (n - i) * n - full * kLanes<E>;
      put(full,
          select(padding, E(0), load_pack<E>(source + full * kLanes<E> * kParts<E>, readable)));
    }
    check.add_row(sum_of_lanes(norm));
  }
  for (int i = n; i < width * kLanes<E>; ++i) {
    for (int j = 0; j < width; ++j) a.line(i)[j] = E(0);
  }
  for (int j = 0; j < width; ++j) check.add_column(select(lanes_from<E>(n, j), V(1), columns[j]));
  return any(!check.is_plain());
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
