// Moves a tile of consecutive small matrices between memory and registers, one matrix a lane.
#pragma once

#include "cpu/shuffle.h"

namespace jrx::cpu::JRX_ISA {

template <class E, int kRows, int kColumns = kRows>
class SmallTile {
  using T = ScalarOf<E>;
  using V = RealOf<E>;

 public:
  static constexpr int kReals = kRows * kColumns * kParts<E>;  // of one matrix

  template <int kFirst = 0>
  JRX_INLINE static void load(const T* matrices, E* a) {
    if constexpr (kReals < kPiece<T>) {
      V columns[kReals];
      load_short_rows<kReals>(matrices, columns);
      JRX_UNROLL
      for (int i = 0; i < kReals; ++i) real_at(a, i) = columns[i];
    } else if constexpr (kFirst < kInWholePieces) {
      constexpr int kCount = kInWholePieces - kFirst < 16 ? kInWholePieces - kFirst : 16;
      load_range<kFirst, kCount>(matrices, a);
      load<kFirst + kCount>(matrices, a);
    } else if constexpr (kFirst < kReals) {
      load_range<kLastPiece, kPiece<T>>(matrices, a);
    }
  }

  template <int kFirst = 0>
  JRX_INLINE static void store(E* a, T* matrices) {
    if constexpr (kReals < kPiece<T>) {
      V columns[kReals];
      JRX_UNROLL
      for (int i = 0; i < kReals; ++i) columns[i] = real_at(a, i);
      store_short_rows<kReals>(columns, matrices);
    } else if constexpr (kFirst < kInWholePieces) {
      constexpr int kCount = kInWholePieces - kFirst < 16 ? kInWholePieces - kFirst : 16;
      store_range<kFirst, kCount>(a, matrices);
      store<kFirst + kCount>(a, matrices);
    } else if constexpr (kFirst < kReals) {
      store_range<kLastPiece, kPiece<T>>(a, matrices);
    }
  }

  // Fetches the tile a page ahead, as hardware prefetchers stop at each page's end.
  template <bool kToWrite = false>
  JRX_INLINE static void prefetch(const T* matrices) {
    JRX_UNROLL
    for (int line = 0; line < kReals * kVectorBytes; line += 64) {
      __builtin_prefetch(reinterpret_cast<const char*>(matrices) + 4096 + line, kToWrite);
    }
  }

 private:
  // Reals that fill no piece of their own are moved in one that overlaps the piece before.
  static constexpr int kInWholePieces = kReals / kPiece<T> * kPiece<T>;
  static constexpr int kLastPiece = kReals - kPiece<T>;

  JRX_INLINE static V& real_at(E* a, int index) {
    if constexpr (kIsComplex<E>) {
      return index % 2 ? a[index / 2].im : a[index / 2].re;
    } else {
      return a[index];
    }
  }

  template <int kFirst, int kCount>
  JRX_INLINE static void load_range(const T* matrices, E* a) {
    V columns[kCount];
    load_columns<kCount>(matrices + kFirst, kReals, columns);
    JRX_UNROLL
    for (int i = 0; i < kCount; ++i) real_at(a, kFirst + i) = columns[i];
  }

  template <int kFirst, int kCount>
  JRX_INLINE static void store_range(E* a, T* matrices) {
    V columns[kCount];
    JRX_UNROLL
    for (int i = 0; i < kCount; ++i) columns[i] = real_at(a, kFirst + i);
    store_columns<kCount>(columns, matrices + kFirst, kReals);
  }
};

}  // namespace jrx::cpu::JRX_ISA
