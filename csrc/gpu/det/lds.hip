// Matrices that fit in LDS: a block each. Thread i looks after row i and column i.
//
// Rows never move. A few steps at a time, the threads work out only the pivot column and the pivot
// row; the matrix then takes all those steps in one pass, 16 bytes a thread, which makes LDS
// traffic several times smaller than the arithmetic. An inverse then takes the factors' place, a
// column a thread and again a few rows at a time.
#include "gpu/det/balance.h"
#include "gpu/det/common.h"
#include "gpu/wave/group.h"
#include "gpu/wave/staging.h"

namespace jrx::gpu {
namespace {

constexpr int kMaxThreads = LdsPlan::kMaxThreads, kGroup = LdsPlan::kGroup;

template <class E, bool kInvert>
class BlockMatrix {
  using R = RealOf<E>;
  using Bid = PivotBid<kMaxThreads>;
  static constexpr int kDepth = LdsPlan::depth_for(sizeof(E));

 public:
  JRX_DEVICE explicit BlockMatrix(int n) : n_(n), own_(this_thread()), plan_(n, sizeof(E)) {}

  JRX_DEVICE Determinant<E> factor(const E* source) {
    balanced_ = load(source);
    if (balanced_) {
      balance_.apply(LdsMatrix<E>{lds<E>(0), n_, plan_.pitch}, own_, kMaxThreads,
                     [&](int x) { return reduce(x, Plus{}); });
      weight_ = balance_.weight(line());
    }
    Determinant<E> det;
    position_ = own_;
    JRX_NO_UNROLL
    for (int k = 0; k < n_; k += kDepth) {
      n_ = opaque_scalar(n_);
      factor_panel(k, det);
      if (k + kDepth < n_) update(k);
      __syncthreads();
    }
    balance_.restore(det);
    return det;
  }

  // By the substitutions that `invert_factors` of numeric/small_matrix.h explains.
  JRX_DEVICE void invert(int transposed) const {
    JRX_NO_UNROLL
    for (int top = 0; top < opaque_scalar(n_); top += kDepth)
      substitute<true>(top, opaque_scalar(transposed));
    JRX_NO_UNROLL
    for (int top = (n_ - 1) & -kDepth; top >= 0; top -= kDepth)
      substitute<false>(top, opaque_scalar(transposed));
  }

  // Row i of the inverse lies in the pivot row of step i, and its column j in the column of the
  // step whose pivot row was j.
  JRX_DEVICE void store_inverse(E* target, bool transposed) const {
    for (int line = 0; has_line() && line < n_; ++line) {
      const int i = transposed ? own_ : line, j = transposed ? line : own_;
      target[line * n_ + own_] = balance_.restored(entry(order()[i], positions()[j]), i, j);
    }
    __syncthreads();
  }

 private:
  template <class T>
  JRX_DEVICE static T* lds(int offset) {
    return reinterpret_cast<T*>(dynamic_lds() + offset);
  }
  JRX_DEVICE E& entry(int i, int j) const { return lds<E>(0)[i * plan_.pitch + j]; }
  JRX_DEVICE E* pivot_row(int c) const { return lds<E>(plan_.pivot_rows) + c * plan_.pitch; }
  JRX_DEVICE E* multipliers(int i) const { return lds<E>(plan_.multipliers) + i * kDepth; }
  JRX_DEVICE E* column() const { return lds<E>(plan_.column); }
  // Where each row would be had the rows been swapped, and the row at each of those places.
  JRX_DEVICE int* positions() const { return lds<int>(plan_.integers); }
  JRX_DEVICE int* order() const { return positions() + n_; }

  JRX_DEVICE bool has_line() const { return own_ < n_; }
  JRX_DEVICE int line() const { return smaller(own_, n_ - 1); }

  // Includes a barrier. Another must come before the next call.
  template <class T, class Combine>
  JRX_DEVICE T reduce_once(T value, Combine combine) const {
    T* const partials = lds<T>(plan_.partials);
    value = group_reduce<kGroup>(value, combine);
    if (own_ % kGroup == 0) partials[own_ / kGroup] = value;
    __syncthreads();
    value = partials[0];
    JRX_NO_UNROLL
    for (int group = 1; group * kGroup < n_; ++group) value = combine(value, partials[group]);
    return value;
  }

  template <class T, class Combine>
  JRX_DEVICE T reduce(T value, Combine combine) const {
    value = reduce_once(value, combine);
    __syncthreads();
    return value;
  }

  // Says whether the matrix needs balancing.
  JRX_DEVICE bool load(const E* source) {
    constexpr int kInFlight = 64 / sizeof(E);
    R row_norm = 0, column_norm = 0;
    JRX_NO_UNROLL
    for (int first = 0; first < n_; first += kInFlight) {
      E held[kInFlight];
      JRX_UNROLL
      for (int i = 0; i < kInFlight; ++i)
        held[i] = source[smaller(first + i, n_ - 1) * n_ + line()];
      JRX_UNROLL
      for (int i = 0; i < kInFlight; ++i) {
        if (first + i >= n_) continue;
        column_norm += magnitude(held[i]);
        if (own_ < padded_order()) entry(first + i, own_) = has_line() ? held[i] : E(0);
      }
    }
    __syncthreads();
    for (int j = 0; j < n_; j += kPerVector<E>) {
      const Vector<E> vector = vector_at(&entry(line(), j));
      JRX_UNROLL
      for (int v = 0; v < kPerVector<E>; ++v) row_norm += magnitude(vector.elements[v]);
    }
    RangeCheck<R> check;
    check.add_row(row_norm);
    check.add_row(reduce(row_norm, Larger{}));
    check.add_column(column_norm);
    return reduce(int{!check.is_plain()}, Larger{});
  }

  JRX_DEVICE int padded_order() const { return (n_ + kPerVector<E> - 1) & -kPerVector<E>; }

  // Finds the multipliers and pivot rows of kDepth steps, without updating the matrix. With kInvert
  // it leaves them there as the factors, with the pivots' reciprocals on the diagonal.
  JRX_DEVICE void factor_panel(int k, Determinant<E>& det) {
    E across[kDepth], down[kDepth];  // this thread's row of multipliers and column of pivot rows
    JRX_UNROLL
    for (int c = 0; c < kDepth; ++c) {
      const int t = k + c;
      across[c] = down[c] = E(0);
      if (t < n_) {
        E x = E(0);
        if (has_line()) {
          x = entry(own_, t);
          JRX_UNROLL
          for (int m = 0; m < c; ++m) x = subtract_product(x, across[m], pivot_row(m)[t]);
          column()[own_] = x;
          positions()[own_] = position_;
        }
        const bool waiting = has_line() && position_ >= t;
        R size = waiting ? magnitude(x) : R(0);
        if (balanced_) size = eligible_size(size, weight_, reduce(size * weight_, Larger{}));
        const int p = Bid::row(reduce_once(waiting ? Bid::of(size, own_) : 0, Larger{}));
        const Pivot<E> pivot = det.absorb(column()[p], !balanced_);
        const int vacated = positions()[p];
        det.negate_if(vacated != t);
        position_ = own_ == p ? t : position_ == t ? vacated : position_;
        if (own_ != p) across[c] = pivot.divide(x);
        if (kInvert && waiting) entry(own_, t) = select(own_ == p, pivot.reciprocal, across[c]);

        if (has_line() && own_ > t) {
          down[c] = entry(p, own_);
          JRX_UNROLL
          for (int m = 0; m < c; ++m)
            down[c] = subtract_product(down[c], multipliers(p)[m], down[m]);
          if (kInvert) entry(p, own_) = down[c];
        }
      }
      if (own_ < padded_order()) pivot_row(c)[own_] = down[c];
      if (has_line()) multipliers(own_)[c] = across[c];
      if (c == kDepth - 1 && has_line()) order()[position_] = own_;
      __syncthreads();
    }
    if (kInvert && has_line()) positions()[own_] = position_;
  }

  // Eight threads side by side cover all LDS banks.
  JRX_DEVICE void update(int k) const {
    constexpr int kAcross = 8;
    const int first = k + kDepth;
    const int rows_at_once = blockDim.x / kAcross;
    JRX_NO_UNROLL
    for (int j = first + own_ % kAcross * kPerVector<E>; j < n_; j += kAcross * kPerVector<E>) {
      Vector<E> tops[kDepth];
      JRX_UNROLL
      for (int c = 0; c < kDepth; ++c) tops[c] = vector_at(pivot_row(c) + j);
      for (int place = first + own_ / kAcross; place < n_; place += rows_at_once) {
        const int i = order()[place];
        Vector<E> x = vector_at(&entry(i, j));
        JRX_UNROLL
        for (int c = 0; c < kDepth; c += kPerVector<E>) {
          const Vector<E> multiples = vector_at(multipliers(i) + c);
          JRX_UNROLL
          for (int m = 0; m < kPerVector<E>; ++m) {
            JRX_UNROLL
            for (int v = 0; v < kPerVector<E>; ++v) {
              x.elements[v] =
                  subtract_product(x.elements[v], multiples.elements[m], tops[c + m].elements[v]);
            }
          }
        }
        vector_at(&entry(i, j)) = x;
      }
    }
  }

  // An entry of the factors or of their transpose, and later of its inverse.
  JRX_DEVICE E& pivoted(int i, int j, bool transposed) const {
    return entry(order()[transposed ? j : i], transposed ? i : j);
  }

  // Solves for kDepth rows from `top` on, in every column. The forward pass writes only the lower
  // triangle, since the rest of its solution is zero.
  template <bool kForward>
  JRX_DEVICE void substitute(int top, bool transposed) const {
    const int n = opaque_scalar(n_), j = smaller(this_thread(), n - 1),
              end = smaller(top + kDepth, n);
    // These rows of the factors are about to be overwritten.
    E sums[kDepth];
    JRX_UNROLL
    for (int c = 0; c < kDepth; ++c) {
      const int i = top + c;
      const E given = has_line() && i < n ? pivoted(i, j, transposed) : E(0);
      if (has_line()) multipliers(j)[c] = given;
      const bool is_one = j == i && (kForward || !transposed);
      sums[c] = select(is_one, E(1), select(!kForward && j <= i, given, E(0)));
    }
    __syncthreads();

    if (has_line()) {
      JRX_NO_UNROLL
      for (int k = kForward ? 0 : n - 1; kForward ? k < top : k >= end; k += kForward ? 1 : -1) {
        E finished = pivoted(k, j, transposed);
        if (kForward) finished = select(k < j, E(0), select(k == j && !transposed, E(1), finished));
        JRX_UNROLL
        for (int c = 0; c < kDepth; c += kPerVector<E>) {
          const Vector<E> factors = vector_at(multipliers(k) + c);
          JRX_UNROLL
          for (int m = 0; m < kPerVector<E>; ++m) {
            sums[c + m] = subtract_product(sums[c + m], factors.elements[m], finished);
          }
        }
      }
      JRX_UNROLL
      for (int step = 0; step < kDepth; ++step) {
        const int c = kForward ? step : kDepth - 1 - step, k = top + c;
        if (k >= opaque_scalar(n)) continue;
        if (kForward == transposed) sums[c] = sums[c] * multipliers(k)[c];
        if (!kForward || j < k) pivoted(k, j, transposed) = sums[c];
        JRX_UNROLL
        for (int m = 0; m < kDepth; ++m) {
          if (kForward ? m > c : m < c)
            sums[m] = subtract_product(sums[m], multipliers(k)[m], sums[c]);
        }
      }
    }
    __syncthreads();
  }

  int n_;
  const int own_;
  const LdsPlan plan_;
  int position_ = 0;  // of this thread's row
  R weight_ = 1;      // the same
  bool balanced_ = false;
  SharedBalance<E> balance_{positions() + 2 * n_, positions() + 3 * n_};
};

template <class E, bool kInvert>
__global__ void __launch_bounds__(kMaxThreads) det_lds(DetProblem given) {
  const DetProblem problem = with_results_in_lanes<E>(given);
  for (int64_t index = blockIdx.x; index < problem.batch;
       index = opaque_scalar(index + gridDim.x)) {
    const int64_t offset = index * problem.n * problem.n;
    BlockMatrix<E, kInvert> matrix(opaque_scalar(problem.n));
    const Determinant<E> det = matrix.factor(static_cast<const E*>(problem.matrices) + offset);
    if (this_thread() == 0) store_results(det, problem, index);
    if constexpr (kInvert) {
      matrix.invert(problem.transposed);
      matrix.store_inverse(static_cast<E*>(problem.inverse) + offset, problem.transposed);
    }
  }
}

}  // namespace

Status launch_det_lds(const DetProblem& problem, const Limits& limits, void* stream) {
  const Grid grid{blocks_for(problem.batch, 1, limits), (problem.n + 63) / 64 * 64,
                  LdsPlan(problem.n, size_of(problem.dtype)).bytes};
  return visit_matrix_type(problem.dtype, [&](auto tag) {
    using E = typename decltype(tag)::Type;
    return launch(problem.inverse ? det_lds<E, true> : det_lds<E, false>, grid, stream, problem);
  });
}

}  // namespace jrx::gpu
