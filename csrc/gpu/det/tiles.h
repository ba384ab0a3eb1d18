// Matrices that fit the registers of a team, which is 4 to 256 threads.
//
// For an inverse the factors go to the result's buffer, where the cache holds them. The same
// registers then take the identity, and the factors come back a strip at a time.
//
// Each type lists its tiles in a source of its own, since they take long to compile.
#pragma once

#include <algorithm>

#include "gpu/det/kernels.h"
#include "gpu/det/results.h"
#include "gpu/factor/lu.h"
#include "gpu/factor/norms.h"
#include "gpu/factor/substitution.h"

namespace jrx::gpu::tiles {

template <class Tile>
constexpr int kBlockThreads = std::max(Tile::kThreads, 64);

template <class Tile>
constexpr int kTeams = kBlockThreads<Tile> / Tile::kThreads;

// What the threads across a team exchange.
template <class Tile>
struct Exchange {
  typename Team<Tile::kThreads>::Mailbox mailbox;
  typename TileNorms<Tile>::Parts parts;
  Handover<Tile, Determinant<typename Tile::Element>> handover;
  // Out of the way of a large tile's registers.
  Scale scale;
  Conversion<typename Tile::Element> conversion;
};

template <class Tile>
struct Lds {
  typename Tile::Strip strips[kTeams<Tile>];
  Exponent exponents[kTeams<Tile>][2 * Tile::kWidth];
  uint8_t orders[kTeams<Tile>][Tile::kWidth];
  typename Team<kBlockThreads<Tile>>::Mailbox mailbox;
  Exchange<Tile> exchanges[kTeams<Tile>];

  // A team with one thread across exchanges nothing.
  static constexpr int bytes() {
    return Tile::kAcross > 1 ? sizeof(Lds) : offsetof(Lds, exchanges);
  }
};

template <class Tile, bool kInvert>
class TeamMatrix {
  using E = typename Tile::Element;
  using Extent = typename Tile::Extent;
  using R = RealOf<E>;
  static constexpr int kRows = Tile::kRows, kVectors = Tile::kVectors, kDepth = Tile::kDepth;

 public:
  JRX_DEVICE explicit TeamMatrix(const DetArguments& arguments)
      : problem_(arguments.problem), first_(arguments.block() * kTeams<Tile>), n_(problem_.n) {
    __builtin_assume(n_ > 0 && n_ <= Tile::kWidth);
  }

  // Teams past the batch's end repeat its last matrix, since a block keeps in step.
  JRX_DEVICE int64_t index() const { return first_ + place(); }

  JRX_DEVICE Results<E> factor() {
    tile_.load(source(), extent());
    Lu<Tile, kInvert> lu;
    const TileNorms<Tile> norms(tile_, extent(), team(), exchange().parts);
    const Team<kBlockThreads<Tile>> block(&lds().mailbox);
    lu.is_careful = block.any(!norms.looks_plain());
    Scale scale;
    if (JRX_RARELY(lu.is_careful)) {
      const bool wanted = norms.weigh_rows(lu.weights);
      if (block.any(wanted)) scale = balance(wanted, lu.weights);
    }
    if (Tile::kAcross > 1 && team().member() == 0) exchange().scale = scale;
    tile_.fill_border(extent());

    RowLabels<Tile> labels(extent().rows);
    const RowMajor<E> factors = kInvert ? target() : RowMajor<E>();
    eliminate(tile_, extent().columns, labels, lu, strip(), exchange().handover, [&](int k) {
      if constexpr (kInvert) tile_.store_panel(factors, {n_, n_}, k);
    });
    const Extent used = extent();
    JRX_UNROLL
    for (int r = 0; kInvert && r < kRows; ++r) {
      if (Tile::across() > 0 || !Tile::has_row(r, used)) continue;
      order()[labels.step(r) - used.border] = Tile::row(r) - used.border;
    }
    return {lu.determinant(team()), Tile::kAcross > 1 ? exchange().scale : scale};
  }

  // With P A = L U, the inverse solves L U X = P, and its transpose solves U' L' P X = I. Row r of
  // the tile is column `right_side(r)` of X.
  JRX_DEVICE void invert(const Results<E>& results, bool transposed, bool cofactors) {
    const int border = extent().border;
    Conversion<E> convert = results.conversion(cofactors);
    if (Tile::kAcross > 1 && team().member() == 0) exchange().conversion = convert;
    __syncthreads();
    JRX_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      JRX_UNROLL
      for (int e = 0; e < kDepth; ++e) {
        const int i = Tile::column(v) + e - border;
        const int one = v == 0 && i < 0 ? -1 : transposed ? i : order()[i];
        JRX_UNROLL
        for (int r = 0; r < kRows; ++r) {
          tile_.vectors[v][r][e] = E(pinned_vector(R(one == right_side(r))));
        }
      }
    }
    using Factors = Permuted<const E, uint8_t>;
    Substitution<Tile, Factors> substitution({target().entries, n_, order()}, n_, transposed,
                                             strip(), exchange().handover.multipliers);
    substitution.template solve<true>(tile_);
    substitution.template solve<false>(tile_);

    if constexpr (Tile::kAcross > 1) convert = exchange().conversion;
    if (cofactors) {
      R sum = 0;
      for_rows_of_result(true, [&](int, int v, int e) JRX_LAMBDA {
        JRX_UNROLL
        for (int r = 0; r < kRows; ++r) sum += magnitude(tile_.vectors[v][r][e]);
      });
      convert.fail_if(team().any(convert.may_overflow(sum)));
    }
    if (convert.is_needed) {
      const bool is_scaled = convert.is_scaled;
      int of_sides[kRows];
      JRX_UNROLL
      for (int r = 0; r < kRows; ++r)
        of_sides[r] = is_scaled ? taken(right_side(r), !transposed) : 0;
      for_rows_of_result(transposed, [&](int i, int v, int e) JRX_LAMBDA {
        const int other = is_scaled ? taken(i, transposed) : 0;
        JRX_UNROLL
        for (int r = 0; r < kRows; ++r) {
          tile_.vectors[v][r][e] = convert(tile_.vectors[v][r][e], of_sides[r] + other);
        }
      });
    }
    E* const result = target().entries;
    for_rows_of_result(transposed, [&](int i, int v, int e) JRX_LAMBDA {
      JRX_UNROLL
      for (int r = 0; r < kRows; ++r) {
        result[static_cast<unsigned>(i * n_ + right_side(r))] = tile_.vectors[v][r][e];
      }
    });
  }

 private:
  JRX_DEVICE static Lds<Tile>& lds() { return lds_as<Lds<Tile>>(); }
  JRX_DEVICE static int slot() { return threadIdx.x / Tile::kThreads % kTeams<Tile>; }
  JRX_DEVICE static auto& exchange() { return lds().exchanges[slot()]; }
  JRX_DEVICE static auto& strip() { return lds().strips[slot()]; }
  JRX_DEVICE static uint8_t* order() { return lds().orders[slot()]; }
  JRX_DEVICE static Team<Tile::kThreads> team() {
    return Team<Tile::kThreads>(&exchange().mailbox);
  }

  JRX_DEVICE unsigned place() const {
    if constexpr (kTeams<Tile> == 1) return 0;
    const int count = static_cast<int>(smaller(problem_.batch - first_, int64_t{kTeams<Tile>}));
    return smaller(this_thread() / Tile::kThreads, count - 1);
  }

  template <class T>
  JRX_DEVICE RowMajor<T> own(T* batch) const {
    return {batch + first_ * n_ * n_ + place() * n_ * n_, n_};
  }
  JRX_DEVICE RowMajor<const E> source() const {
    return own(static_cast<const E*>(problem_.matrices));
  }
  JRX_DEVICE RowMajor<E> target() const { return own(static_cast<E*>(problem_.inverse)); }

  JRX_DEVICE Extent extent() const { return Extent(n_, n_).opaque(); }
  JRX_DEVICE Balancing<E> balancing() const { return {lds().exponents[slot()], n_}; }

  // Spare rows repeat the last, and store the same values again.
  JRX_DEVICE int right_side(int r) const { return smaller(Tile::row(r), n_ - 1); }

  JRX_DEVICE int taken(int line, bool is_row) const {
    return is_row ? balancing().of_row(line) : balancing().of_column(line);
  }

  // Calls body(i, v, e) for each element of the tile's rows that stands for a row i of X.
  template <class Body>
  JRX_DEVICE void for_rows_of_result(bool transposed, Body body) const {
    const Extent used = extent();
    JRX_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      if (!Tile::has_vector(v, used.columns)) continue;
      const int first = Tile::fresh_column(v) - used.border;
      JRX_UNROLL
      for (int e = 0; e < kDepth; ++e) {
        const int i = first + e;
        if (v > 0 || i >= 0) body(transposed ? order()[i] : i, v, e);
      }
    }
  }

  JRX_DEVICE Scale balance(bool wanted, Weight<R> (&weights)[kRows]) {
    const Scale scale = balancing().find(source().entries, wanted, team());
    // Rather than keep the tile in registers all that time.
    tile_.load(source(), extent());
    const int border = extent().border;
    const auto inside = [&](int line) { return smaller(larger(line - border, 0), n_ - 1); };
    const bool is_scaled = scale.is(Scale::kScaled);
    int of_rows[kRows];
    JRX_UNROLL
    for (int r = 0; r < kRows; ++r) {
      if (wanted) weights[r] = balancing().weight(inside(Tile::row(r)), scale);
      of_rows[r] = is_scaled ? balancing().of_row(inside(Tile::row(r))) : 0;
    }
    JRX_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      if (!Tile::is_used(v, n_ + border)) continue;
      const int first = Tile::fresh_column(v);
      JRX_UNROLL
      for (int e = 0; e < kDepth; ++e) {
        const int of_column = is_scaled ? balancing().of_column(inside(first + e)) : 0;
        JRX_UNROLL
        for (int r = 0; r < kRows; ++r) {
          tile_.vectors[v][r][e] = shifted(tile_.vectors[v][r][e], -of_rows[r] - of_column);
        }
      }
      JRX_UNROLL
      for (int r = 0; r < kRows; ++r) pin(tile_.vectors[v][r]);
    }
    return scale;
  }

  const DetProblem& problem_;
  const int64_t first_;  // of the block's matrices
  const int n_;
  Tile tile_;
};

template <class Tile, bool kInvert>
__global__ void JRX_LAUNCH_BOUNDS(kBlockThreads<Tile>, 2) det_tiles(DetArguments arguments) {
  const DetProblem& problem = arguments.problem;
  TeamMatrix<Tile, kInvert> matrix(arguments);
  const auto results = matrix.factor();
  if (threadIdx.x % Tile::kThreads == 0) results.store_scalars(problem, matrix.index());
  if constexpr (kInvert) matrix.invert(results, problem.transposed, problem.cofactors);
}

// Takes the first tile that is large enough.
template <class Tile, class... Larger>
Status launch_first_fit(const DetProblem& problem, const Limits& limits, void* stream) {
  constexpr int kElementBytes = sizeof(typename Tile::Element);
  static_assert(Tile::kHeight == Tile::kWidth);
  static_assert(sizeof...(Larger) > 0 || Tile::kWidth == max_tile_order(kElementBytes));
  if constexpr (Tile::kWidth <= max_register_order(kElementBytes)) {
    return launch_first_fit<Larger...>(problem, limits, stream);
  } else {
    if constexpr (sizeof...(Larger) > 0) {
      if (problem.n > Tile::kWidth) return launch_first_fit<Larger...>(problem, limits, stream);
    }
    const Grid grid{divide_up(problem.batch, kTeams<Tile>), kBlockThreads<Tile>,
                    Lds<Tile>::bytes()};
    return launch_in_grids(problem.inverse ? det_tiles<Tile, true> : det_tiles<Tile, false>, grid,
                           limits, stream, DetArguments{problem});
  }
}

// The fewer threads a matrix has, the more matrices share each instruction of a pivot search. But a
// tile of over 144 registers leaves no room for the rest. Panels of 32 bytes halve the barriers,
// but repeat more of the arithmetic in each thread.
template <class E, int n, int kDown, int kAcross = 1, int kDepth = kPerVector<E>>
using Square = Tile<E, kDown, kAcross, n / kDown, n / kAcross / kDepth, kDepth>;

}  // namespace jrx::gpu::tiles
