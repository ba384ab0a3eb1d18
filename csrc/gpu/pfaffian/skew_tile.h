// A tile of gpu/factor/tile.h whose panels are the pairs of columns that a skew step takes.
//
// It holds both triangles, so each thread finds a step's multipliers in its own rows. A thread's
// pairs come in up to four chunks. The loops that load and store a tile go a chunk at a time and
// stay rolled, and a step skips the chunks that it has no use for.
#pragma once

#include <algorithm>

#include "gpu/factor/tile.h"

namespace jrx::gpu::pfaffian {

// A team's matrix in global memory. The block's address is in scalar registers, so that an access
// takes one vector register and no addition of 64 bits.
template <class E>
struct BlockMatrix {
  E* block;
  unsigned first;

  JRX_DEVICE E* at(unsigned entry) const {
    using Byte = std::conditional_t<std::is_const_v<E>, const char, char>;
    return reinterpret_cast<E*>(reinterpret_cast<Byte*>(block) +
                                (first + entry) * unsigned{sizeof(E)});
  }
};

template <class E, int kOrder, int kThreadsDown, int kThreadsAcross = 1>
struct SkewTile
    : Tile<E, kThreadsDown, kThreadsAcross, kOrder / kThreadsDown, kOrder / kThreadsAcross / 2, 2> {
  using Base =
      Tile<E, kThreadsDown, kThreadsAcross, kOrder / kThreadsDown, kOrder / kThreadsAcross / 2, 2>;
  using Base::across, Base::down, Base::vectors;
  using Base::kAcross, Base::kDown, Base::kRows, Base::kStride, Base::kVectors;
  using typename Base::Panel;

  // The columns of one access to memory, which are two pairs of floats.
  static constexpr int kSlice = std::max(kPerVector<E>, 2);
  // A chunk's pairs in a thread, and its columns in the team.
  static constexpr int kChunk = std::max(kVectors / 4, 2), kSpan = kChunk * kStride;
  static constexpr int kLastChunk = kVectors - kChunk;
  static_assert((kOrder & (kOrder - 1)) == 0 && kDown <= 32 && (kSlice == 2 || kAcross == 1));

  // In LDS, two numbers for each column: as two lines, or side by side.
  struct alignas(16) Strip {
    // The padding keeps the strips of neighbouring teams in different banks.
    E entries[2 * kOrder + kPerVector<E>];

    JRX_DEVICE E* line(int d) { return entries + d * kOrder; }
    JRX_DEVICE E* both(int j) { return entries + 2 * j; }
  };

  // In LDS, what each thread adds to two sums for each of its rows.
  struct Parts {
    typename Base::SharedPanel of[kAcross];
  };

  // Spare rows repeat the last.
  JRX_DEVICE static int row_within(int r, int n) {
    return smaller(this_thread() % kDown + r * kDown, n - 1);
  }

  JRX_DEVICE static void read_slice(const E* in_lds, E* slice) {
    JRX_UNROLL
    for (int e = 0; e < kSlice; e += kPerVector<E>) {
      bit_cast<Vector<E>>(*reinterpret_cast<const Bits128*>(in_lds + e)).read(slice + e);
    }
  }

  // What a line of the strip has for this thread's columns in a chunk.
  JRX_DEVICE static void read_line(const E* line, int first, E (&entries)[2 * kChunk]) {
    JRX_UNROLL
    for (int at = 0; at < 2 * kChunk; at += kSlice) {
      read_slice(line + Base::column(first + at / 2), entries + at);
    }
  }

  JRX_DEVICE static void pin_pair(E (&pair)[2]) {
    if constexpr (kSlice == 2) {
      pin(pair);
    } else {
      const auto both = pinned_vector(bit_cast<uint64_t>(Complex<E>{pair[0], pair[1]}));
      pair[0] = bit_cast<Complex<E>>(both).re, pair[1] = bit_cast<Complex<E>>(both).im;
    }
  }

  // Calls body(v, r) for each pair of the chunk that starts at `first`, and then pins them.
  template <class Body>
  JRX_DEVICE void change_chunk(int first, Body body) {
    JRX_UNROLL
    for (int at = 0; at < kChunk * kRows; ++at) body(first + at / kRows, at % kRows);
    pin_pairs(first);
  }

  JRX_DEVICE void pin_pairs(int first, int count = kChunk) {
    JRX_UNROLL
    for (int at = 0; at < count * kRows; ++at) pin_pair(vectors[first + at / kRows][at % kRows]);
  }

  // Calls body(first) for each chunk within so many columns, from pair kFirst on.
  template <int kFirst = 0, class Body>
  JRX_DEVICE static void for_chunks(int columns, Body body) {
    JRX_UNROLL
    for (int first = kFirst; first < kVectors; first += kChunk) {
      if (first * kStride < columns) body(first);
    }
  }

  JRX_DEVICE void clear() {
    for_chunks(kOrder, [&](int first) JRX_LAMBDA {
      change_chunk(first,
                   [&](int v, int r) JRX_LAMBDA { vectors[v][r][0] = vectors[v][r][1] = E(0); });
    });
  }

  // Names the pair with column j. A guard that compared its own index with that of the pair would
  // let the compiler use the latter, which would move the tile from registers to memory.
  JRX_DEVICE static unsigned bit_of(unsigned j) { return 1u << j / kStride; }

  // A rolled loop loads into the last chunk, and stores from the first. These copy between that and
  // the chunk that starts in column j, which is the same in all threads.
  JRX_DEVICE void place_last_chunk(unsigned j) {
    for_chunks(kLastChunk * kStride, [&](int first) JRX_LAMBDA {
      if (opaque_scalar(bit_of(j)) & (1u << first)) copy_chunk(kLastChunk, first);
    });
  }

  JRX_DEVICE void fetch_first_chunk(unsigned j) {
    for_chunks<kChunk>(kOrder, [&](int first) JRX_LAMBDA {
      if (opaque_scalar(bit_of(j)) & (1u << first)) copy_chunk(first, 0);
    });
  }

  JRX_DEVICE void copy_chunk(int source, int target) {
    change_chunk(target, [&](int v, int r) JRX_LAMBDA {
      const E(&pair)[2] = vectors[v - target + source][r];
      vectors[v][r][0] = pair[0], vectors[v][r][1] = pair[1];
    });
  }

  JRX_DEVICE static bool has_column(unsigned j) { return j / 2 % kAcross == unsigned(across()); }

  // Calls body(r, pair) for the pairs with column j, in the threads that have them. A register has
  // no index, so each pair has a guard, and a wave enters only those that its teams need. The
  // first kSkipped pairs have none.
  template <int kSkipped = 0, class Body>
  JRX_DEVICE void change_column(unsigned j, Body body) {
    unsigned wanted = has_column(j) ? bit_of(j) : 0;
    for_chunks(kOrder, [&](int first) JRX_LAMBDA {
      if (kVectors > 4 && (wanted & (((1u << kChunk) - 1) << first)) == 0) return;
      JRX_UNROLL
      for (int u = 0; u < kChunk; ++u) {
        const int v = first + u;
        wanted = pinned_vector(wanted);
        if (v < kSkipped || (wanted & (1u << v)) == 0) continue;
        JRX_UNROLL
        for (int r = 0; r < kRows; ++r) {
          body(r, vectors[v][r]);
          pin_pair(vectors[v][r]);
        }
      }
    });
  }

  // Adds the sums of the other threads across. A barrier must come between two calls.
  JRX_DEVICE static void complete(Panel& sums, Parts& parts) {
    if constexpr (kAcross > 1) {
      parts.of[across()].write(sums);
      __syncthreads();
      parts.of[0].read(sums);
      JRX_NO_UNROLL
      for (int other = 1; other < kAcross; ++other) {
        Panel part;
        parts.of[other].read(part);
        JRX_UNROLL
        for (int at = 0; at < 2 * kRows; ++at) {
          sums[at / 2][at % 2] = add(sums[at / 2][at % 2], part[at / 2][at % 2]);
        }
      }
    }
  }

  JRX_DEVICE static E add(E a, E b) {
    if constexpr (kIsComplex<E>) {
      return {a.re + b.re, a.im + b.im};
    } else {
      return a + b;
    }
  }

  // Over the threads down.
  JRX_DEVICE static E total(E x) {
    if constexpr (kIsComplex<E>) {
      return {group_reduce<kDown>(x.re, Plus{}), group_reduce<kDown>(x.im, Plus{})};
    } else {
      return group_reduce<kDown>(x, Plus{});
    }
  }
};

}  // namespace jrx::gpu::pfaffian
