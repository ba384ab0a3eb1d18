// Where the recursions of blocked.h end: in tiles.
#include <algorithm>

#include "gpu/factor/blocked.h"
#include "gpu/factor/lu.h"
#include "gpu/factor/substitution.h"
#include "plan/det.h"

namespace jrx::gpu {
namespace {

template <class E>
struct ColumnsArguments {
  LuBatch<E> lu;
  int k, width;
  int64_t first_block = 0;
};

template <class Tile>
struct ColumnsLds {
  typename Tile::Strip strip;
  typename Team<Tile::kThreads>::Mailbox mailbox;
  Handover<Tile, Determinant<typename Tile::Element>> unused;
  int pivot_rows[Tile::kWidth];
};

// A block factors a few columns of one matrix, and moves their pivot rows to the front of the
// order.
template <class Tile>
__global__ void JRX_LAUNCH_BOUNDS(Tile::kThreads, 2)
    lu_columns(ColumnsArguments<typename Tile::Element> arguments) {
  using E = typename Tile::Element;
  auto& lds = lds_as<ColumnsLds<Tile>>();
  const LuBatch<E>& batch = arguments.lu;
  const int k = arguments.k;
  const int64_t matrix = arguments.first_block + blockIdx.x;
  Progress<E>& progress = *batch.progress.of(matrix);
  int* const order = batch.factors.order.of(matrix) + k;
  const Permuted<E, int> rows{batch.factors.entries.of(matrix) + k, batch.factors.pitch, order};
  const typename Tile::Extent extent(batch.n - k, arguments.width);
  const Team<Tile::kThreads> team(&lds.mailbox);

  Lu<Tile, true> lu{team, progress.det, wave_broadcast(progress.is_careful, 0)};
  const Balancing<E> balancing(batch.exponents.of(matrix), batch.n);
  JRX_UNROLL
  for (int r = 0; r < Tile::kRows; ++r) {
    const int i = smaller(larger(Tile::row(r), extent.border), extent.rows - 1) - extent.border;
    if (lu.is_careful) lu.weights[r] = balancing.weight(order[i], progress.scale);
  }
  Tile tile;
  tile.load(rows, extent);
  tile.fill_border(extent);
  RowLabels<Tile> labels(extent.rows);
  eliminate(tile, extent.columns, labels, lu, lds.strip, lds.unused,
            [&](int column) { tile.store_panel(rows, extent, column); });

  int stored_at[Tile::kRows], places[Tile::kRows];
  JRX_UNROLL
  for (int r = 0; r < Tile::kRows; ++r) {
    if (Tile::has_row(r, extent)) stored_at[r] = order[Tile::row(r) - extent.border];
    if (labels.step(r) >= 0 && labels.step(r) < Tile::kWidth) {
      lds.pivot_rows[labels.step(r)] = Tile::row(r);
    }
    places[r] = Tile::row(r);
  }
  __syncthreads();
  // A row that still waits makes way for each later row that does not.
  JRX_NO_UNROLL
  for (int step = 0; step < extent.columns; ++step) {
    JRX_UNROLL
    for (int r = 0; r < Tile::kRows; ++r) {
      places[r] = pinned_vector(places[r] + (lds.pivot_rows[step] > Tile::row(r)));
    }
  }
  JRX_UNROLL
  for (int r = 0; r < Tile::kRows; ++r) {
    const int place = labels.waits(r) ? places[r] : labels.step(r);
    if (Tile::has_row(r, extent)) order[place - extent.border] = stored_at[r];
  }
  const Determinant<E> det = lu.determinant(team);
  if (threadIdx.x == 0) progress.det = det;
}

template <class E>
struct TriangleArguments {
  typename Blocked<E>::Triangle triangle;
  Submatrices<E> x;
  int count, blocks;  // of right-hand sides, and for each matrix
  int64_t first_block = 0;
};

template <class Tile>
struct TriangleLds {
  typename Tile::Strip strip;
  typename Tile::SharedPanel unused;
};

// A right-hand side a thread.
template <class Tile, bool kForward>
__global__ void JRX_LAUNCH_BOUNDS(Tile::kThreads, 2)
    solve_triangle(TriangleArguments<typename Tile::Element> arguments) {
  using E = typename Tile::Element;
  auto& lds = lds_as<TriangleLds<Tile>>();
  const auto& triangle = arguments.triangle;
  const int count = arguments.count, blocks = arguments.blocks;
  const int64_t block = arguments.first_block + blockIdx.x, matrix = block / blocks;
  const int own = static_cast<int>(block % blocks) * Tile::kThreads + Tile::down();
  const Permuted<E, int> x = arguments.x.of(matrix);

  Tile tile;
  const auto for_unknowns = [&](auto body) JRX_LAMBDA {
    // Otherwise whether each unknown exists stays in scalar registers through the solve.
    const auto extent = typename Tile::Extent(triangle.n, triangle.n).opaque();
    JRX_UNROLL
    for (int at = 0; at < Tile::kWidth; ++at) {
      const int i = at - extent.border;
      body(i, i >= 0 && at < extent.columns, tile.vectors[at / Tile::kDepth][0][at % Tile::kDepth]);
    }
  };
  for_unknowns([&](int i, bool exists, E& unknown) JRX_LAMBDA {
    unknown = E(0);
    if (exists) unknown = x(i)[static_cast<unsigned>(smaller(own, count - 1))];
  });
  Substitution<Tile, Permuted<E, int>, true>(triangle.factors.of(matrix), triangle.n,
                                             triangle.transposed, lds.strip, lds.unused)
      .template solve<kForward>(tile);
  if (own >= count) return;
  for_unknowns([&](int i, bool exists, E& unknown) JRX_LAMBDA {
    if (exists) x(i)[static_cast<unsigned>(own)] = unknown;
  });
}

}  // namespace

template <class E>
bool Blocked<E>::factor_leaf(const LuBatch<E>& lu, int k, int width) {
  const auto in = [&](auto tag) {
    using T = typename decltype(tag)::Type;
    if (width > T::kWidth || std::max(lu.n - k, limits_.blocked_rows) > T::kHeight) return false;
    launch(lu_columns<T>, {1, T::kThreads, sizeof(ColumnsLds<T>)},
           ColumnsArguments<E>{lu, k, width});
    return true;
  };
  static_assert(kMaxGpuOrder == 512 * 8);
  return in(TypeTag<Tile<E, 64, 1, 4, 8>>{}) || in(TypeTag<Tile<E, 256, 1, 4, 8>>{}) ||
         in(TypeTag<Tile<E, 512, 1, 8, 1>>{});
}

template <class E>
void Blocked<E>::substitute_leaf(Triangle triangle, Submatrices<E> x, int count) {
  using T = Tile<E, 128, 1, 1, kMaxTriangle / kPerVector<E>>;
  const int blocks = static_cast<int>(divide_up(count, T::kThreads));
  launch(triangle.forward ? solve_triangle<T, true> : solve_triangle<T, false>,
         {blocks, T::kThreads, sizeof(TriangleLds<T>)},
         TriangleArguments<E>{triangle, x, count, blocks});
}

#define JRX_INSTANTIATE(E)                                            \
  template bool Blocked<E>::factor_leaf(const LuBatch<E>&, int, int); \
  template void Blocked<E>::substitute_leaf(Triangle, Submatrices<E>, int);
JRX_FOR_EACH_MATRIX_TYPE(JRX_INSTANTIATE)

}  // namespace jrx::gpu
