// Matrices up to n = 32: a group of lanes each, with whole rows in every lane's registers.
//
// Rows never move: a pivot row is a label, and its entries are shuffled to the other lanes. A lane
// holds up to four rows, which share each shuffle and each pivot's arithmetic. Every step shifts
// the rows left by one, so the pivot column is always register 0. That keeps the loop over the
// steps rolled, and lets one kernel serve a range of orders.
//
// For an inverse the factors go to LDS. Each lane then solves for whole columns in the same
// registers, and shuffles nothing.
#include "gpu/det/balance.h"
#include "gpu/det/common.h"
#include "gpu/wave/group.h"
#include "gpu/wave/staging.h"

namespace jrx::gpu {
namespace {

constexpr int kThreads = 64;

// A block's matrices in LDS, followed by their scales and by a flag for every 32 threads.
template <class E>
struct RowTile {
  int n;
  int matrices;
  int padding;       // after each row: rows an odd number of vectors apart do not share banks
  unsigned per_row;  // 2^20 / n, rounded up, which divides any index in a tile exactly

  constexpr RowTile(int order, int count)
      : n(order),
        matrices(count),
        padding(n % (2 * kPerVector<E>) == 0 ? kPerVector<E> : 0),
        per_row((1u << 20) / n + 1) {}

  constexpr int entry_bytes() const { return matrices * n * (n + padding) * sizeof(E); }
  constexpr int bytes() const { return entry_bytes() + (2 * matrices * n + kThreads / 32) * 4; }

  JRX_DEVICE static E* entries() { return reinterpret_cast<E*>(dynamic_lds()); }
  JRX_DEVICE E* operator()(unsigned i) const {
    return entries() + i + (i * per_row >> 20) * padding;
  }
  JRX_DEVICE int* scales(int matrix) const {
    return reinterpret_cast<int*>(dynamic_lds() + entry_bytes()) + 2 * n * matrix;
  }

  // Whether the condition holds in any thread of the block. Includes a barrier.
  JRX_DEVICE bool any(bool condition) const {
    int* const flags = scales(matrices);
    const bool in_wave = wave_any(condition);
    if (const unsigned thread = this_thread(); thread % 32 == 0) flags[thread / 32] = in_wave;
    __syncthreads();
    return flags[0] | flags[1];
  }

  JRX_DEVICE LdsMatrix<E> matrix(int index) const {
    return {entries() + index * n * (n + padding), n, n + padding};
  }
};

// One lane's part in the factorisation of one matrix: rows lane, lane + kGroup, and so on.
template <class E, int kGroup, int kRows, bool kInvert>
class RowLane {
  using R = RealOf<E>;
  using Bid = PivotBid<32>;
  static constexpr int kColumns = kGroup * kRows;
  // Columns past the matrix's end are skipped this many at a time.
  static constexpr int kChunk = 4;

 public:
  JRX_DEVICE RowLane(LdsMatrix<E> a, bool may_write)
      : a_(a), n_(a.n), lane_(this_thread() & (kGroup - 1)), writable_(may_write ? n_ : 0) {}

  // Rows beyond the last copy it, and never become the pivot row.
  JRX_DEVICE void load() {
    JRX_UNROLL
    for (int r = 0; r < kRows; ++r) {
      JRX_UNROLL
      for (int j = 0; j < kColumns; ++j) rows_[r][j] = E(0);
    }
    n_ % kPerVector<E> == 0 ? load_by<kPerVector<E>>() : load_by<1>();
  }

  JRX_DEVICE bool needs_balance() const {
    RangeCheck<R> check;
    R norms[kRows] = {};
    int sizeable = 0;  // a bit for each column with an entry that is in range
    JRX_UNROLL
    for (int j = 0; j < kColumns; ++j) {
      R column = 0;
      JRX_UNROLL
      for (int r = 0; r < kRows; ++r) {
        norms[r] = pinned_vector(norms[r] + magnitude(rows_[r][j]));
        column += magnitude(rows_[r][j]);
      }
      if (column >= 1 / Format<R>::kSafe) sizeable |= 1u << j;
      sizeable = pinned_vector(sizeable);
    }
    R most = 0;
    JRX_UNROLL
    for (int r = 0; r < kRows; ++r) {
      check.add_row(norms[r]);
      most = larger(norms[r], most);
    }
    check.add_row(group_reduce<kGroup>(most, Larger{}));
    const int columns = __popc(group_reduce<kGroup>(sizeable, [](int a, int b) { return a | b; }));
    return !(check.is_plain() && columns == n_);
  }

  // Unless the tile is `plain`, the rows have the weights of `balance`. With kInvert it leaves
  // the factors in LDS, with the pivots' reciprocals in place of the pivots.
  JRX_DEVICE Determinant<E> eliminate(const SharedBalance<E>& balance, bool plain) {
    Determinant<E> det;
    unsigned waiting = ~0u >> (32 - n_);  // the rows that have not been a pivot row
    int inversions = 0;
    JRX_NO_UNROLL
    for (int k = 0; k < n_; ++k) {
      const unsigned p = find_pivot(waiting, balance, plain);
      waiting ^= 1u << p;
      inversions += __popc(waiting & ((1u << p) - 1));
      const auto pivot_row = [&](int j) { return from_row(p, [&](int r) { return rows_[r][j]; }); };

      const Pivot<E> pivot = det.absorb(pivot_row(0), plain);
      E multiples[kRows];
      JRX_UNROLL
      for (int r = 0; r < kRows; ++r) {
        multiples[r] = pivot.divide(rows_[r][0]);
        if constexpr (kInvert) {
          const bool is_pivot = row(r) == static_cast<int>(p), waits = waiting >> row(r) & 1;
          const E factor =
              select(waits, multiples[r], select(is_pivot, pivot.reciprocal, rows_[r][0]));
          if (writes(r)) a_(row(r), k) = factor;
          multiples[r] = select(waits, multiples[r], E(0));
          if (is_pivot) steps_[r] = k;
          if (row(r) == k) pivot_rows_[r] = p;
        }
      }

      JRX_UNROLL
      for (int first = 0; first < kColumns; first += kChunk) {
        if (first > 0 && first >= n_ - k) continue;
        JRX_UNROLL
        for (int j = first == 0 ? 1 : first; j < first + kChunk; ++j) {
          const E top = pivot_row(j);
          JRX_UNROLL
          for (int r = 0; r < kRows; ++r) {
            rows_[r][j - 1] = subtract_product(rows_[r][j], multiples[r], top);
          }
        }
      }
    }
    det.negate_if(inversions & 1);
    return det;
  }

  // Replaces the factors in LDS by the inverse or by its transpose. Includes barriers.
  JRX_DEVICE void invert(int transposed) {
    // Each row goes to its step's place, or becomes that column.
    __syncthreads();
    load();
    __syncthreads();
    const int down = transposed ? 1 : a_.pitch, across = transposed ? a_.pitch : 1;
    store([&](int j) { return j * across; }, [&](int r) { return steps_[r] * down; });
    __syncthreads();

    // Swapping rows of the matrix swapped columns of its inverse, which are its transpose's rows.
    solve(transposed);
    __syncthreads();
    const auto place = [&](int i) {
      const int origin = from_row(i, [&](int r) { return pivot_rows_[r]; });
      return (transposed ? origin : i) * a_.pitch;
    };
    store(place, [&](int r) { return transposed ? steps_[r] : row(r); });
    __syncthreads();
  }

 private:
  JRX_DEVICE int row(int r) const { return lane_ + r * kGroup; }
  JRX_DEVICE bool writes(int r) const { return row(r) < pinned_vector(writable_); }

  // What the lane that holds row i gives as value(r) for that row.
  template <class Value>
  JRX_DEVICE static auto from_row(unsigned i, Value value) {
    auto chosen = value(0);
    JRX_UNROLL
    for (int r = 1; r < kRows; ++r) chosen = select(i >= r * unsigned{kGroup}, value(r), chosen);
    return shuffle<kGroup>(chosen, i % kGroup);
  }

  JRX_DEVICE unsigned find_pivot(unsigned waiting, const SharedBalance<E>& balance,
                                 bool plain) const {
    R sizes[kRows];
    JRX_UNROLL
    for (int r = 0; r < kRows; ++r) sizes[r] = waiting & 1u << row(r) ? magnitude(rows_[r][0]) : 0;
    if (!plain) {
      R weights[kRows], heaviest = 0;
      JRX_UNROLL
      for (int r = 0; r < kRows; ++r) {
        weights[r] = balance.weight(smaller(pinned_vector(row(r)), n_ - 1));
        heaviest = larger(sizes[r] * weights[r], heaviest);
      }
      heaviest = group_reduce<kGroup>(heaviest, Larger{});
      JRX_UNROLL
      for (int r = 0; r < kRows; ++r) sizes[r] = eligible_size(sizes[r], weights[r], heaviest);
    }
    int bid = 0;
    JRX_UNROLL
    for (int r = 0; r < kRows; ++r) {
      if (waiting & 1u << row(r)) bid = larger(Bid::of(sizes[r], row(r)), bid);
    }
    return Bid::row(group_reduce<kGroup>(bid, Larger{}));
  }

  // The columns that have the numbers of this lane's steps, by the substitutions that
  // `invert_factors` of numeric/small_matrix.h explains.
  JRX_DEVICE void solve(int transposed) {
    JRX_UNROLL
    for (int i = 0; i < kColumns; ++i) {
      JRX_UNROLL
      for (int r = 0; r < kRows; ++r) rows_[r][i] = E(opaque_vector(steps_[r]) == i);
      if (i >= opaque_scalar(n_)) continue;
      JRX_UNROLL
      for (int k = 0; k < i; ++k) subtract(i, k);
      if (opaque_scalar(transposed)) divide(i);
    }
    JRX_UNROLL
    for (int k = kColumns - 1; k >= 0; --k) {
      if (k >= opaque_scalar(n_)) continue;
      if (!opaque_scalar(transposed)) divide(k);
      JRX_UNROLL
      for (int i = 0; i < k; ++i) subtract(i, k);
    }
  }

  JRX_DEVICE void subtract(int i, int k) {
    const E factor = a_(opaque_scalar(i), k);
    JRX_UNROLL
    for (int r = 0; r < kRows; ++r)
      rows_[r][i] = subtract_product(rows_[r][i], factor, rows_[r][k]);
  }

  JRX_DEVICE void divide(int i) {
    const E reciprocal = a_(opaque_scalar(i), i);
    JRX_UNROLL
    for (int r = 0; r < kRows; ++r) rows_[r][i] = rows_[r][i] * reciprocal;
  }

  // Writes register j of each row r to the sum of two offsets.
  template <class OfRegister, class OfRow>
  JRX_DEVICE void store(OfRegister of_register, OfRow of_row) const {
    JRX_UNROLL
    for (int j = 0; j < kColumns; ++j) {
      if (j >= opaque_scalar(n_)) continue;
      const int offset = of_register(j);
      JRX_UNROLL
      for (int r = 0; r < kRows; ++r) {
        if (writes(r)) a_.entries[offset + of_row(r)] = rows_[r][j];
      }
    }
  }

  template <int kWidth>
  JRX_DEVICE void load_by() {
    JRX_UNROLL
    for (int j = 0; j < kColumns; j += kWidth) {
      if (j >= opaque_scalar(n_)) continue;
      JRX_UNROLL
      for (int r = 0; r < kRows; ++r) {
        copy_elements<kWidth>(&a_(smaller(row(r), n_ - 1), j), &rows_[r][j]);
      }
    }
  }

  const LdsMatrix<E> a_;
  const int n_, lane_;
  const int writable_;  // the rows in LDS that are this group's own
  E rows_[kRows][kColumns];
  int steps_[kRows] = {};       // at which each row was the pivot row
  int pivot_rows_[kRows] = {};  // of the steps that have these rows' numbers
};

template <class E>
struct Arguments {
  DetProblem problem;
  RowTile<E> tile;
};

template <class E, int kGroup, int kRows, bool kInvert>
__global__ void __launch_bounds__(kThreads, 2) det_rows(Arguments<E> arguments) {
  constexpr int kMatrices = kThreads / kGroup;
  const DetProblem problem = with_results_in_lanes<E>(arguments.problem);
  const auto sum = [](int x) { return group_reduce<kGroup>(x, Plus{}); };

  const int64_t stride = int64_t{gridDim.x} * kMatrices;
  for (int64_t first = int64_t{blockIdx.x} * kMatrices; first < problem.batch;
       first = opaque_scalar(first + stride)) {
    RowTile<E> tile = arguments.tile;
    const int n = tile.n = opaque_scalar(tile.n);
    const unsigned thread = this_thread();
    const int lane = thread % kGroup, matrix = thread / kGroup;
    const int count = static_cast<int>(smaller(problem.batch - first, int64_t{kMatrices}));
    stage_in<kThreads, 8>(static_cast<const E*>(problem.matrices) + first * n * n, count * n * n,
                          tile);
    __syncthreads();

    // Groups beyond the batch's end repeat its last matrix, since a wave shuffles as one.
    const bool present = matrix < count;
    const LdsMatrix<E> a = tile.matrix(smaller(matrix, count - 1));
    RowLane<E, kGroup, kRows, kInvert> rows(a, present);
    rows.load();
    const bool suspect = rows.needs_balance();
    SharedBalance<E> balance{tile.scales(matrix), tile.scales(matrix) + n};
    const bool plain = !tile.any(suspect);
    if (!plain) {
      balance.apply(a, sum(suspect) > 0 && present ? lane : n, kGroup, sum);
      rows.load();
      __syncthreads();
    }

    Determinant<E> det = rows.eliminate(balance, plain);
    balance.restore(det);
    if (present && lane == 0) store_results(det, problem, first + matrix);
    if constexpr (kInvert) {
      rows.invert(opaque_scalar(int{problem.transposed}));
      JRX_NO_UNROLL
      for (int i = lane; balance.changes_inverse() && i < n; i += kGroup) {
        JRX_NO_UNROLL
        for (int j = 0; j < n; ++j) {
          E& entry = problem.transposed ? a(j, i) : a(i, j);
          entry = balance.restored(entry, i, j);
        }
      }
      __syncthreads();
      stage_out<kThreads>(static_cast<E*>(problem.inverse) + first * n * n, count * n * n, tile);
      __syncthreads();
    }
  }
}

template <class E, int kGroup, int kRows>
Status launch_shape(const DetProblem& problem, const Limits& limits, void* stream) {
  const RowTile<E> tile(problem.n, kThreads / kGroup);
  return launch(
      problem.inverse ? det_rows<E, kGroup, kRows, true> : det_rows<E, kGroup, kRows, false>,
      Grid{blocks_for(problem.batch, tile.matrices, limits), kThreads, tile.bytes()}, stream,
      Arguments<E>{problem, tile});
}

// As many rows a lane as fill about 64 registers; 128 where one row is that long.
template <class E>
Status launch_order(const DetProblem& problem, const Limits& limits, void* stream) {
  const int n = problem.n;
  if constexpr (sizeof(E) == 4) {
    return (n <= 12   ? launch_shape<E, 4, 3>
            : n <= 16 ? launch_shape<E, 4, 4>
            : n <= 24 ? launch_shape<E, 8, 3>
                      : launch_shape<E, 16, 2>)(problem, limits, stream);
  } else if constexpr (sizeof(E) == 8) {
    if constexpr (max_register_order(8) < 8) {
      if (n <= 8) return launch_shape<E, 4, 2>(problem, limits, stream);
    }
    return (n <= 16 ? launch_shape<E, 8, 2> : launch_shape<E, 32, 1>)(problem, limits, stream);
  } else {
    return (n <= 8    ? launch_shape<E, 4, 2>
            : n <= 16 ? launch_shape<E, 16, 1>
                      : launch_shape<E, 32, 1>)(problem, limits, stream);
  }
}

}  // namespace

Status launch_det_rows(const DetProblem& problem, const Limits& limits, void* stream) {
  return visit_matrix_type(problem.dtype, [&](auto tag) {
    return launch_order<typename decltype(tag)::Type>(problem, limits, stream);
  });
}

}  // namespace jrx::gpu
