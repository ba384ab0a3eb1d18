// Larger skew matrices, and batches too short to fill the lanes: one matrix at a time. Threads take
// whole matrices, or share each one when there are too few.
#pragma once

#include "cpu/factor/batch.h"
#include "cpu/pfaffian/block_steps.h"
#include "numeric/skew_balance.h"
#include "plan/pfaffian.h"

namespace jrx::cpu::JRX_ISA {

// The `Lines` of numeric/skew_balance.h, with a line in each lane of a slot.
template <class V>
struct PackedLines {
  PackedMatrix<V> exponents;  // of the upper triangle, whose vectors end in those of zeros
  int n;

  JRX_INLINE int order() const { return n; }
  JRX_INLINE static V sum(V x) { return sum_of_lanes(x); }
  JRX_INLINE static V largest(V x) { return largest_lane(x); }

  template <class Body>
  JRX_INLINE void for_slots(const Body& body) const {
    for (int i = 0; i < exponents.width_for(n); ++i) body(i);
  }

  template <class Map, class Combine>
  __attribute__((noinline)) void reduce(const V* scales, V* out, V identity, Map map,
                                        Combine combine) const {
    for_slots([&](int i) { out[i] = identity; });
    for (int j = 1; j < n; ++j) {
      const V scale(reinterpret_cast<const ScalarOf<V>*>(scales)[j]);
      V own = identity;
      for (int i = 0; i < exponents.width_for(j); ++i) {
        const V term = map(exponents.line(j)[i] - scales[i] - scale);
        out[i] = combine(term, out[i]);
        own = combine(term, own);
      }
      assign_if(lane_at<V>(j), out[j / kLanes<V>], across_lanes(own, combine));
    }
  }
};

template <class E>
class SkewBlockedKernel {
  using T = ScalarOf<E>;
  using V = RealOf<E>;
  using Matrix = PackedMatrix<E>;
  using Steps = SkewBlockSteps<E>;

 public:
  static void run(const PfaffianProblem& problem, const Pool& pool) {
    const int n = problem.n;
    const int64_t cycles = cycles_per_matrix<E>(problem) / 2;
    const int apart = workers_for(cycles * problem.batch, problem.batch, pool);
    // Sharing a matrix wakes the threads at every panel, and leaves the panel itself to one.
    const int together =
        workers_for(cycles / divide_up(n, Steps::depth_for(n)), pool.threads, pool);
    const bool share = together >= 2 * apart;

    const int workers = share ? 1 : apart;
    const int64_t lines = 2 * Matrix::lines_for(n) + Steps::depth_for(n) + kVectorLines;
    const Workspace scratch(workers, sizeof(E) * lines * Matrix::pitch_for(n));
    for_ranges(pool, workers, problem.batch, [&](int worker, int64_t begin, int64_t end) {
      const SkewBlockedKernel kernel(problem, scratch.of(worker), pool, share ? together : 1);
      for (; begin < end; ++begin) kernel.solve(begin);
    });
  }

 private:
  // The scales, two for their search, and two for the permutation.
  static constexpr int kVectorLines = 5;

  SkewBlockedKernel(const PfaffianProblem& problem, void* scratch, const Pool& pool, int workers)
      : problem_(problem),
        n_(problem.n),
        width_(Matrix::width_for(n_)),
        vectors_{static_cast<E*>(scratch), Matrix::pitch_for(n_)},
        a_{vectors_.line(kVectorLines + Steps::depth_for(n_)), vectors_.pitch},
        x_{a_.line(Matrix::lines_for(n_)), a_.pitch},
        scales_(reals(0)),
        places_(reinterpret_cast<int*>(vectors_.line(3))),
        steps_(n_, bordered_of(problem), problem.inverse, a_,
               {vectors_.line(kVectorLines), a_.pitch}, places_, pool, workers) {}

  JRX_INLINE V* reals(int line) const { return reinterpret_cast<V*>(vectors_.line(line)); }

  void solve(int64_t index) const {
    const int64_t offset = index * n_ * n_ * kParts<E>;
    const T* const matrix = static_cast<const T*>(problem_.matrices) + offset;
    load(matrix);
    bool uneven = any(!measure().is_plain());
    V taken(0);
    SkewPivots<E> pivots;
    for (;; uneven = true) {
      if (uneven) {
        with_underflow(Underflow::kGradual, [&] {
          reload(matrix);
          taken = balance();
        });
      }
      pivots = steps_.eliminate();
      if (uneven || !any(pivots.has_tiny_pivot())) break;
    }
    Determinant<E> pfaffian = pivots.pfaffian();
    pfaffian.restore(taken, taken == taken);
    store_results(pfaffian, problem_, index, 1);

    if (!problem_.inverse) return;
    T* const result = static_cast<T*>(problem_.inverse) + offset;
    const V exponent = steps_.border(x_, pivots) + (problem_.cofactors ? taken : V(0));
    store(result);
    if (!uneven && !problem_.cofactors) return;
    for (int i = 0; i < width_ && !uneven; ++i) scales_[i] = V(0);
    with_underflow(Underflow::kGradual, [&] { rescale(result, exponent); });
  }

  // Leaves the skew part, with zeros to the end of each line's square.
  __attribute__((noinline)) void load(const T* matrix) const {
    for (int i = 0; i < n_; ++i) {
      const int first = problem_.skew_symmetrize ? 0 : i / kLanes<E>;
      load_row(matrix, n_, i, first, width_, a_, [](int, E) {});
    }
    clear_padding_rows(n_, a_);
    const bool symmetrizes = problem_.skew_symmetrize;
    for (int j = 0; j < width_; ++j) {
      for (int i = 0; i <= j; ++i) {
        transpose_square(a_, i * kLanes<E>, j, [=, a = a_](int lane, E upper) JRX_LAMBDA {
          E& entry = a.line(j * kLanes<E> + lane)[i];
          entry = symmetrizes ? skew_part<true>(upper, entry) : upper;
          if (i == j) assign_if(lanes_from<E>(lane, 0), entry, E(0));
        });
      }
    }
  }

  // Calls body(j, i, vector) for the vectors that have entries of the upper triangle.
  template <class Body>
  JRX_INLINE void for_vectors(const Body& body) const {
    const Matrix a = a_;
    for (int j = 1, n = n_; j < n; ++j) {
      for (int i = 0; i < a.width_for(j); ++i) body(j, i, a.line(j)[i]);
    }
  }

  // With its subnormal entries this time. A matrix that is not finite becomes NaN.
  void reload(const T* matrix) const {
    load(matrix);
    MaskOf<E> lost{};
    for_vectors([&](int, int, E entries) { lost = lost || !is_finite(entries); });
    if (any(lost)) for_vectors([](int, int, E& x) { x = filled<E>(not_a_number<V>()); });
  }

  // Every lane of the result has all lines.
  RangeCheck<V> measure() const {
    V* const norms = reals(1);
    for (int j = 0; j < width_; ++j) {
      V sums[kLanes<E>];
      for (V& sum : sums) sum = V(0);
      norms[j] = V(0);
      for (int i = 0; i <= j; ++i) {
        JRX_UNROLL
        for (int lane = 0; lane < kLanes<E>; ++lane) {
          const V size = magnitude(a_.line(j * kLanes<E> + lane)[i]);
          norms[i] = norms[i] + size;
          sums[lane] = sums[lane] + size;
        }
      }
      transpose(sums);
      for (const V& sum : sums) norms[j] = norms[j] + sum;
    }
    RangeCheck<V> check;
    for (int i = 0; i < n_; ++i) check.add_row(V(reinterpret_cast<const T*>(norms)[i]));
    return check;
  }

  V balance() const {
    const PackedMatrix<V> exponents{reinterpret_cast<V*>(x_.packs), x_.pitch};
    for_vectors([&](int j, int i, E x) { exponents.line(j)[i] = bounded_exponent(x); });
    const V taken = SkewBalance<V, PackedLines<V>>({exponents, n_}, scales_, reals(1), reals(2))
                        .find(V(0) == V(0));
    for_vectors([&](int j, int i, E& x) { x = shifted(x, -(scale(j) + scales_[i])); });
    return taken;
  }

  JRX_INLINE V scale(int i) const { return V(reinterpret_cast<const T*>(scales_)[i]); }

  // A line of `x_` is a column, and so minus a row.
  void store(T* result) const {
    const Matrix x = x_;
    for (int i = 0, n = n_; i < n; ++i) {
      const int line = places_[i];
      for (int j = 0; j < n; ++j) {
        const T* const entry = x.entry(line, places_[j]);
        for (int part = 0; part < kParts<E>; ++part) *result++ = 0 - entry[part * kLanes<E>];
      }
    }
  }

  // Multiplies entry (i, j) by 2^(common - scales[i] - scales[j]).
  void rescale(T* result, V common) const {
    for (int i = 0; i < n_; ++i) {
      for (int j = 0; j < width_; ++j) {
        T* const entries = result + (int64_t{i} * n_ + j * kLanes<E>)*kParts<E>;
        const int count = n_ - j * kLanes<E>;
        store_pack(shifted(load_pack<E>(entries, count), common - scale(i) - scales_[j]), entries,
                   count);
      }
    }
  }

  const PfaffianProblem& problem_;
  const int n_, width_;
  const Matrix vectors_, a_, x_;
  V* const scales_;
  int* const places_;
  const Steps steps_;
};

}  // namespace jrx::cpu::JRX_ISA
