// Skew matrices that fit the registers of a team, which is 4 to 128 threads.
//
// For a matrix result the factors go to its buffer, where the cache holds them. The same registers
// then take the bordered matrix, and the factors come back a step at a time.
#pragma once

#include "gpu/pfaffian/operand.h"
#include "gpu/pfaffian/steps.h"
#include "gpu/runtime/grids.h"

namespace jrx::gpu::pfaffian {

template <class Tile>
constexpr int kBlockThreads = std::max(Tile::kThreads, 64);

template <class Tile>
constexpr int kTeams = kBlockThreads<Tile> / Tile::kThreads;

template <class Tile>
constexpr int kWaves = sizeof(typename Tile::Element) == 4 && Tile::kWidth <= 16 ? 4 : 2;

template <class Tile>
struct Lds {
  StepsLds<Tile> steps[kTeams<Tile>];
  // By the tile's columns, as the elimination finds them and then as the bordering leaves them.
  int16_t scales[kTeams<Tile>][Tile::kWidth];
  uint8_t indices[kTeams<Tile>][Tile::kWidth];
  typename Team<kBlockThreads<Tile>>::Mailbox mailbox;
  typename Tile::Parts parts[kTeams<Tile>];

  // A team with one thread across has no parts to add.
  static constexpr int bytes() { return Tile::kAcross > 1 ? sizeof(Lds) : offsetof(Lds, parts); }
};

// Entries (i, j) and (j, i), whose skew part is wanted.
template <class E>
struct Mirrored {
  E own, other;

  JRX_DEVICE void become(E part) { other = -(own = pinned_vector(part)); }
};

template <class Tile>
class TeamMatrix {
  using E = typename Tile::Element;
  using R = RealOf<E>;
  static constexpr int kRows = Tile::kRows, kChunk = Tile::kChunk, kSlice = Tile::kSlice;

  enum Look { kPlain, kUneven, kNotFinite };

 public:
  JRX_DEVICE explicit TeamMatrix(const PfaffianArguments& arguments)
      : problem_(arguments.problem), first_(arguments.block() * kTeams<Tile>), n_(problem_.n) {
    __builtin_assume(n_ >= 4 && n_ <= Tile::kWidth && n_ % 2 == 0);
  }

  // A block keeps in step, so all its teams start again once one of them has balanced its matrix.
  // The others get the same bits again.
  JRX_DEVICE void run() {
    const Team<kBlockThreads<Tile>> block(&lds().mailbox);
    SkewSteps<Tile> steps(n_, bordered_of(problem_), lds().steps[slot()], lds().parts[slot()]);
    SkewPivots<E> pivots;
    int look, taken = 0, is_balanced = false;
    set_scales({});
    JRX_NO_UNROLL
    for (bool is_scaled = false;; is_scaled = true) {
      look = load(steps.tile(), is_scaled);
      bool wanted = !is_balanced && look != kPlain;
      if (!JRX_RARELY(block.any(wanted))) {
        pivots = steps.eliminate(target());
        wanted = !is_balanced && pivots.has_tiny_pivot();
        if (!JRX_RARELY(block.any(wanted))) break;
      }
      if (wanted) {
        int scales[kRows];
        const SkewOperand<E> a{{source().at(0), n_}, problem_.skew_symmetrize};
        taken = GroupLines<E, Tile::kDown, kRows>{a}.balance(scales);
        set_scales(scales);
        is_balanced = true;
      }
      __syncthreads();
    }
    if (threadIdx.x % Tile::kThreads == 0) {
      store_pfaffian(problem_, first_ + place(), pivots, taken, look != kNotFinite);
    }
    if (!problem_.inverse) return;
    const int exponent = steps.border(pivots, target()) + (problem_.cofactors ? taken : 0);
    store(steps, exponent, look != kNotFinite);
  }

 private:
  JRX_DEVICE static Lds<Tile>& lds() { return lds_as<Lds<Tile>>(); }
  JRX_DEVICE static int slot() { return threadIdx.x / Tile::kThreads % kTeams<Tile>; }
  JRX_DEVICE static int fresh_slot() { return this_thread() / Tile::kThreads % kTeams<Tile>; }

  // Teams past the batch's end repeat its last matrix.
  JRX_DEVICE unsigned place() const {
    if constexpr (kTeams<Tile> == 1) return 0;
    const int count = static_cast<int>(smaller(problem_.batch - first_, int64_t{kTeams<Tile>}));
    return smaller(this_thread() / Tile::kThreads, count - 1);
  }

  template <class T>
  JRX_DEVICE BlockMatrix<T> own(T* batch) const {
    return {batch ? batch + first_ * n_ * n_ : nullptr, place() * n_ * n_};
  }
  JRX_DEVICE auto source() const { return own(static_cast<const E*>(problem_.matrices)); }
  JRX_DEVICE auto target() const { return own(static_cast<E*>(problem_.inverse)); }

  // The offset in a matrix of the tile's entry (i, j).
  JRX_DEVICE int offset(int i, int j) const { return n_ * n_ - 1 - i * n_ - j; }

  // Takes the scales of the matrix's own indices.
  JRX_DEVICE void set_scales(const int (&of_lines)[kRows]) const {
    int16_t* const scales = lds().scales[fresh_slot()];
    JRX_UNROLL
    for (int r = 0; r < kRows; ++r) {
      const int i = (n_ - 1 - this_thread() % Tile::kDown - r * Tile::kDown) & (Tile::kWidth - 1);
      if (Tile::across() == 0) scales[i] = static_cast<int16_t>(of_lines[r]);
    }
  }

  // All members get the same look.
  JRX_DEVICE int load(Tile& tile, bool is_scaled) const {
    typename Tile::Panel norms = {};
    tile.clear();
    JRX_NO_UNROLL
    for (int start = 0; start < n_; start += Tile::kSpan) {
      typename Tile::Panel* const chunk = tile.vectors + Tile::kLastChunk;
      int first = start + Tile::fresh_column(0);
      // The offsets of so many columns would not fit the scalar registers.
      if constexpr (kChunk > 4) first = pinned_vector(first);
      load_chunk(chunk, first, is_scaled);
      tile.pin_pairs(Tile::kLastChunk);
      JRX_UNROLL
      for (int at = 0; at < kChunk * kRows; ++at) {
        const int v = at / kRows, r = at % kRows;
        const R size = magnitude(chunk[v][r][0]) + magnitude(chunk[v][r][1]);
        norms[r][0] = Tile::add(norms[r][0], E(select(first + v * Tile::kStride < n_, size, R(0))));
      }
      tile.place_last_chunk(start);
    }
    Tile::complete(norms, lds().parts[slot()]);
    RangeCheck<R> check;
    R most = 0;
    JRX_UNROLL
    for (int r = 0; r < kRows; ++r) {
      check.add_row(magnitude(norms[r][0]));
      most = larger(magnitude(norms[r][0]), most);
    }
    check.add_row(group_reduce<Tile::kDown>(most, Larger{}));
    // After a balancing, only an entry that is not finite makes the total so.
    const int look = check.is_plain() ? kPlain : is_finite(check.total()) ? kUneven : kNotFinite;
    return group_reduce<Tile::kDown>(look, Larger{});
  }

  // This thread's columns from `first` on. Those past the matrix repeat its last.
  JRX_DEVICE void load_chunk(typename Tile::Panel* chunk, int first, bool is_scaled) const {
    const BlockMatrix<const E> a = source();
    const auto column = [&](int at) JRX_LAMBDA { return first + at / 2 * Tile::kStride + at % 2; };
    const auto inside = [&](int at)
                            JRX_LAMBDA { return smaller(column(at & -2), n_ - 2) + at % 2; };
    Mirrored<E> given[kRows][2 * kChunk];
    int rows[kRows];
    const auto for_entries = [&](auto body) JRX_LAMBDA {
      JRX_UNROLL
      for (int at = 0; at < 2 * kChunk * kRows; ++at) {
        const int r = at % kRows, c = at / kRows;
        body(r, c, given[r][c]);
      }
    };
    JRX_UNROLL
    for (int r = 0; r < kRows; ++r) {
      rows[r] = Tile::row_within(r, n_);
      JRX_UNROLL
      for (int c = 0; c < 2 * kChunk; c += kSlice) {
        E slice[kSlice];
        load_vector(a.at(offset(rows[r], smaller(column(c) + kSlice, n_) - 1)), slice);
        // A slice of floats starts a pair early if the row has only one pair left.
        const bool is_early = column(c) > n_ - kSlice;
        JRX_UNROLL
        for (int e = 0; e < kSlice; ++e) {
          given[r][c + e] = {select(is_early, slice[1 - e % 2], slice[kSlice - 1 - e]),
                             *a.at(offset(inside(c + e), rows[r]))};
        }
      }
    }
    if (!problem_.skew_symmetrize) {
      for_entries([&](int r, int c, Mirrored<E>& x) JRX_LAMBDA {
        x.become(select(opaque_vector(rows[r]) > column(c), x.own, -x.other));
      });
    }
    if (JRX_RARELY(is_scaled)) {
      const int16_t* const scales = lds().scales[fresh_slot()];
      for_entries([&](int r, int c, Mirrored<E>& x) JRX_LAMBDA {
        const int taken = scales[rows[r]] + scales[inside(c)];
        x.become(shifted(skew_part<true>(x.own, x.other), -taken));
      });
    }
    for_entries([&](int r, int c, Mirrored<E>& x) JRX_LAMBDA {
      const E entry = select(rows[r] != column(c), skew_part<false>(x.own, x.other), E(0));
      chunk[c / 2][r][c % 2] = pinned_vector(entry);
    });
  }

  // A column of the tile is the negative of a row of the result, so the stores are coalesced.
  JRX_DEVICE void store(SkewSteps<Tile>& steps, int exponent, bool finite) {
    int16_t* const scales = lds().scales[fresh_slot()];
    uint8_t* const indices = lds().indices[fresh_slot()];
    int exponents[kRows];
    JRX_UNROLL
    for (int r = 0; r < kRows; ++r) exponents[r] = scales[Tile::row(r)];
    __syncthreads();
    JRX_UNROLL
    for (int r = 0; r < kRows; ++r) {
      if (Tile::across() == 0) {
        scales[steps.label(r)] = static_cast<int16_t>(exponents[r]);
        indices[steps.label(r)] = static_cast<uint8_t>(Tile::row(r));
      }
      exponents[r] = exponent - exponents[r];
    }
    __syncthreads();

    const BlockMatrix<E> result = target();
    if (JRX_RARELY(!finite)) {
      JRX_NO_UNROLL
      for (int at = Team<Tile::kThreads>::member(); at < n_ * n_; at += Tile::kThreads) {
        *result.at(at) = select(at % (n_ + 1) == 0, E(0), filled<E>(not_a_number<R>()));
      }
    }
    JRX_NO_UNROLL
    for (int first = 0; first < n_; first += Tile::kSpan) {
      steps.tile().fetch_first_chunk(first);
      JRX_UNROLL
      for (int v = 0; v < kChunk; ++v) {
        const int j = first + Tile::fresh_column(v);
        if (j >= n_ || !finite) continue;
        const int starts[] = {offset(indices[j], 0), offset(indices[j + 1], 0)};
        const int of_columns[] = {scales[j], scales[j + 1]};
        JRX_UNROLL
        for (int r = 0; r < kRows; ++r) {
          if (Tile::row(r) >= n_) continue;
          JRX_UNROLL
          for (int e = 0; e < 2; ++e) {
            *result.at(starts[e] - Tile::row(r)) =
                shifted(-steps.tile().vectors[v][r][e], exponents[r] - of_columns[e]);
          }
        }
      }
    }
  }

  const PfaffianProblem& problem_;
  const int64_t first_;  // of the block's matrices
  const int n_;
};

template <class Tile>
__global__ void JRX_LAUNCH_BOUNDS(kBlockThreads<Tile>, kWaves<Tile>)
    pf_tiles(PfaffianArguments arguments) {
  TeamMatrix<Tile>(arguments).run();
}

// Takes the first tile that is large enough.
template <class Tile, class... Larger>
Status launch_first_fit(const PfaffianProblem& problem, const Limits& limits, void* stream) {
  static_assert(sizeof...(Larger) > 0 || Tile::kWidth == kMaxGpuPfaffianOrder);
  if constexpr (sizeof...(Larger) > 0) {
    if (problem.n > Tile::kWidth) return launch_first_fit<Larger...>(problem, limits, stream);
  }
  count_call(PfaffianKernel::kTiles);
  const Grid grid{divide_up(problem.batch, kTeams<Tile>), kBlockThreads<Tile>, Lds<Tile>::bytes()};
  return launch_in_grids(pf_tiles<Tile>, grid, limits, stream, PfaffianArguments{problem});
}

}  // namespace jrx::gpu::pfaffian
