// A matrix in the registers of a team, which is kDown by kAcross threads.
//
// Rows are dealt to the threads down the team one at a time. Columns are dealt to those across it a
// vector at a time, which is 16 or 32 bytes. So the columns of one vector, a panel, lie in kDown
// neighbouring lanes. Factorisations and substitutions both go a panel at a time: those lanes
// finish it, and then all threads take its kDepth steps at once in the columns that are left.
//
// A border of up to kDepth - 1 lines before the first makes the columns a whole number of panels.
// Indices count from the corner of the border, unless they are said to be the matrix's.
#pragma once

#include "gpu/factor/views.h"
#include "gpu/wave/team.h"

namespace jrx::gpu {

// The part of a tile that is in use, border included.
template <int kDepth>
struct Extent {
  int border, rows, columns;

  JRX_DEVICE Extent(int matrix_rows, int matrix_columns)
      : border(-matrix_columns & (kDepth - 1)),
        rows(matrix_rows + border),
        columns(matrix_columns + border) {}

  // What follows from this is worked out anew, and not kept in registers from an earlier time.
  JRX_DEVICE Extent opaque() const { return {rows - border, opaque_scalar(columns - border)}; }
};

template <class E, int kThreadsDown, int kThreadsAcross, int kRowsEach, int kVectorsEach,
          int kPanelDepth = kPerVector<E>>
struct Tile {
  using Element = E;
  static constexpr int kDown = kThreadsDown, kAcross = kThreadsAcross;
  static constexpr int kRows = kRowsEach, kVectors = kVectorsEach;
  static constexpr int kDepth = kPanelDepth;
  static constexpr int kThreads = kDown * kAcross;
  static constexpr int kHeight = kDown * kRows, kWidth = kAcross * kVectors * kDepth;
  // The columns from one of a thread's vectors to its next.
  static constexpr int kStride = kAcross * kDepth;

  using Extent = gpu::Extent<kDepth>;
  // A vector in each row of a thread.
  using Panel = E[kRows][kDepth];

  // In LDS, what a panel multiplies: a line as wide as the tile for each of its steps.
  struct Strip {
    // The padding keeps the strips of neighbouring teams in different banks.
    Vector<E, kDepth> vectors[kWidth + (kWidth % 8 == 0)];

    // The vector that is `place` from the start of line d.
    JRX_DEVICE Vector<E, kDepth>& at(unsigned d, int place) {
      return vectors[d * kAcross * kVectors + place];
    }
    JRX_DEVICE Vector<E, kDepth>& own(unsigned d, int v) { return at(d, v * kAcross + across()); }
    JRX_DEVICE E& entry(int d, int j) { return reinterpret_cast<E*>(vectors)[d * kWidth + j]; }
  };

  // In LDS, a finished panel on its way across the team.
  struct SharedPanel {
    Vector<E, kDepth> rows[kAcross > 1 ? kRows : 1][kAcross > 1 ? kDown : 1];

    JRX_DEVICE void write(const Panel& panel) {
      JRX_UNROLL
      for (int r = 0; r < kRows; ++r) rows[r][down()].write(panel[r]);
    }

    JRX_DEVICE void read(Panel& panel) const {
      JRX_UNROLL
      for (int r = 0; r < kRows; ++r) rows[r][down()].read(panel[r]);
    }
  };

  Panel vectors[kVectors];

  JRX_DEVICE static int down() { return threadIdx.x % kDown; }
  JRX_DEVICE static int across() { return threadIdx.x / kDown % kAcross; }
  JRX_DEVICE static int row(int r) { return down() + r * kDown; }
  JRX_DEVICE static int column(int v) { return across() * kDepth + v * kStride; }

  // The same, without keeping it in a register from an earlier time.
  JRX_DEVICE static int fresh_column(int v) {
    if constexpr (kAcross == 1) return column(v);
    return this_thread() / kDown % kAcross * kDepth + v * kStride;
  }

  // Whether any thread has a vector v within so many columns, and whether this one has.
  JRX_DEVICE static bool is_used(int v, int columns) { return v * kStride < columns; }
  JRX_DEVICE static bool has_vector(int v, int columns) {
    return across() * kDepth < columns - v * kStride;
  }

  JRX_DEVICE static bool has_row(int r, Extent extent) {
    const unsigned i = row(r) - extent.border, rows = extent.rows - extent.border;
    return i < rows;
  }

  // Calls body(v) for each vector. Unlike a loop's counter, v cannot be replaced by a variable that
  // it is found equal to, which would move the tile from registers to memory.
  template <int v = 0, class Body>
  JRX_DEVICE static void for_vectors(Body body) {
    body(std::integral_constant<int, v>());
    if constexpr (v + 1 < kVectors) for_vectors<v + 1>(body);
  }

  // Calls body(r, entries) for each of this thread's rows that the matrix has.
  template <class Rows, class Body>
  JRX_DEVICE static void for_rows(Rows matrix, Extent extent, Body body) {
    JRX_UNROLL
    for (int r = 0; r < kRows; ++r) {
      if (has_row(r, extent)) body(r, matrix(row(r) - extent.border));
    }
  }

  // All that is not the matrix becomes zero. A row has room for at least one vector.
  template <class Rows>
  JRX_DEVICE void load(Rows matrix, Extent extent) {
    const int first = column(0) - extent.border;
    JRX_UNROLL
    for (int r = 0; r < kRows; ++r) {
      JRX_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        JRX_UNROLL
        for (int e = 0; e < kDepth; ++e) vectors[v][r][e] = E(0);
        pin(vectors[v][r]);
      }
      if (!has_row(r, extent)) continue;
      const E* const source = matrix(row(r) - extent.border);
      JRX_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        if ((v > 0 || kAcross > 1) && !has_vector(v, extent.columns)) continue;
        load_vector(source + (v == 0 ? larger(first, 0) : first) + v * kStride, vectors[v][r]);
      }
    }
    // The first vector of a row makes way for the border.
    JRX_UNROLL
    for (int shift = kDepth / 2; shift > 0; shift /= 2) {
      if ((extent.border & shift) == 0 || across() > 0) continue;
      JRX_UNROLL
      for (int at = kRows * kDepth - 1; at >= 0; --at) {
        E(&vector)[kDepth] = vectors[0][at / kDepth];
        const int e = at % kDepth;
        vector[e] = pinned_vector(select(e >= shift, vector[larger(e - shift, 0)], E(0)));
      }
    }
  }

  // Stores the first vectors as the panel that starts in column k.
  template <class Rows>
  JRX_DEVICE void store_panel(Rows matrix, Extent extent, int k) const {
    // Threads that seldom have the panel should not keep their rows' addresses.
    if constexpr (kAcross > 1) extent = extent.opaque();
    const int first = k - extent.border;
    if (JRX_RARELY(first < 0)) {
      for_rows(matrix, extent.opaque(), [&](int r, E* target) JRX_LAMBDA {
        JRX_UNROLL
        for (int e = 1; e < kDepth; ++e) {
          if (first + e >= 0) target[first + e] = vectors[0][r][e];
        }
      });
    } else {
      for_rows(matrix, extent,
               [&](int r, E* target) JRX_LAMBDA { store_vector(vectors[0][r], target + first); });
    }
  }

  // Makes the border part of an identity matrix.
  JRX_DEVICE void fill_border(Extent extent) {
    JRX_UNROLL
    for (int e = 0; e < kDepth - 1; ++e) {
      const bool is_one = across() == 0 && down() == e && e < extent.border;
      vectors[0][0][e] = select(is_one, E(1), vectors[0][0][e]);
    }
  }

  // The others take their places, as far as they lie within so many columns.
  JRX_DEVICE void drop_first_vectors(int columns) {
    JRX_UNROLL
    for (int v = 1; v < kVectors; ++v) {
      if (v % 2 == 1 && v > 1 && v * kStride >= columns) break;
      copy(vectors[v], vectors[v - 1]);
    }
  }

  JRX_DEVICE static void copy(const Panel& source, Panel& target) {
    JRX_UNROLL
    for (int r = 0; r < kRows; ++r) {
      JRX_UNROLL
      for (int e = 0; e < kDepth; ++e) target[r][e] = source[r][e];
      pin(target[r]);
    }
  }

  // vectors[target] = vectors[source] - panel * lines, a step at a time. `lines` is this thread's
  // part of the strip, after prepare(lines). To save registers it comes 16 bytes wide.
  template <bool kSwapped = false, class Prepare>
  JRX_DEVICE void update(int target, int source, Panel& panel, Strip& strip, Prepare prepare) {
    constexpr int kSlice = kPerVector<E>;
    pin_pairs(panel);
    JRX_UNROLL
    for (int e = 0; e < kDepth; e += kSlice) {
      E lines[kDepth][kSlice];
      JRX_UNROLL
      for (int d = 0; d < kDepth; ++d) vector_at(strip.own(d, source).elements + e).read(lines[d]);
      prepare(lines);
      JRX_UNROLL
      for (int r = 0; r < kRows; ++r) {
        E x[kSlice];
        subtract_multiple<kSwapped>(x, vectors[source][r] + e, panel[r][0], lines[0]);
        JRX_UNROLL
        for (int d = 1; d < kDepth; ++d) subtract_multiple<kSwapped>(x, x, panel[r][d], lines[d]);
        pin(x);
        JRX_UNROLL
        for (int i = 0; i < kSlice; ++i) vectors[target][r][e + i] = x[i];
      }
    }
  }

  // Otherwise AMD's compiler keeps each float twice, as a pair, from one update to the next.
  template <int kCount>
  JRX_DEVICE static void pin_pairs(E (&multipliers)[kCount][kDepth], int first = 0) {
    JRX_UNROLL
    for (int i = 0; i < kCount; ++i) {
      if (sizeof(RealOf<E>) == 4 && i >= first) pin(multipliers[i]);
    }
  }
};

}  // namespace jrx::gpu
