// `det` alone at orders 2 and 3, where pivots, norms and an exponent would be most of the work.
// One matrix a lane, expanded along its top row with every cofactor right to a few ulps. That is
// backward stable, and the few matrices that it leaves in doubt go to the register kernel, or if
// only the range is in doubt, to the formula in a more precise type.
#pragma once

#include "cpu/det/precise_formula.h"
#include "cpu/det/registers.h"

namespace jrx::cpu::JRX_ISA {

template <class E, int N>
class FormulaKernel {
  static_assert(N == 2 || N == 3);
  using T = ScalarOf<E>;
  using V = RealOf<E>;
  using Matrix = SmallMatrix<E, N>;
  using Tile = SmallTile<E, N>;

 public:
  // The batch is a list of groups: the matrices that are interleaved, or else all of them.
  static void run(const DetProblem& problem, const Pool& pool) {
    const bool interleaved = problem.interleaved > 1;
    const int64_t width = interleaved ? problem.interleaved : problem.batch;
    const int64_t tiles_each = divide_up(width, kLanes<E>);
    const int64_t tiles = problem.batch / width * tiles_each;
    const int workers = workers_for(tiles * kCyclesPerTile, tiles, pool);

    for_ranges(pool, workers, tiles, [&](int, int64_t begin, int64_t end) {
      Doubtful doubtful(problem);
      while (begin < end) {
        const int64_t group = begin / tiles_each * width, first = begin % tiles_each * kLanes<E>;
        const int64_t count = smaller((end - begin) * kLanes<E>, width - first);
        const T* const matrices = static_cast<const T*>(problem.matrices) + group * Tile::kReals;
        T* const dets = static_cast<T*>(problem.det) + (group + first) * kParts<E>;
        if (interleaved) {
          run_span(Interleaved{matrices + first * kParts<E>, width}, dets, count, doubtful);
        } else {
          run_span(Consecutive{matrices + first * Tile::kReals}, dets, count, doubtful);
        }
        begin += divide_up(count, kLanes<E>);
      }
      doubtful.settle();
    });
  }

 private:
  static constexpr int kCyclesPerTile = 3 * Tile::kReals * kParts<E>;
  static constexpr size_t kEntryBytes = sizeof(T) * kParts<E>;

  struct Consecutive {
    const T* matrices;

    JRX_INLINE const T* entry(int64_t matrix, int at) const {
      return matrices + matrix * Tile::kReals + at * kParts<E>;
    }
    JRX_INLINE void load(int64_t first, Matrix& a) const {
      Tile::prefetch(entry(first, 0));
      Tile::load(entry(first, 0), a.entries);
    }
  };

  struct Interleaved {
    const T* matrices;
    int64_t width;

    JRX_INLINE const T* entry(int64_t matrix, int at) const {
      return matrices + (at * width + matrix) * kParts<E>;
    }
    JRX_INLINE void load(int64_t first, Matrix& a) const {
      JRX_UNROLL
      for (int at = 0; at < N * N; ++at) a.entries[at] = load_pack<E>(entry(first, at));
    }
  };

  template <class Source>
  JRX_INLINE static void copy_matrix(Source source, int64_t matrix, T* target) {
    JRX_UNROLL
    for (int at = 0; at < N * N; ++at) {
      __builtin_memcpy(target + at * kParts<E>, source.entry(matrix, at), kEntryBytes);
    }
  }

  struct Verdict {
    MaskOf<E> holds;
    MaskOf<E> needs_elimination;  // or else the range was in doubt
  };

  // Collects matrices, and then overwrites their results.
  class Doubtful {
   public:
    explicit Doubtful(const DetProblem& problem) : dtype_(problem.dtype) {}

    template <class Source>
    __attribute__((noinline)) void add(Source source, T* dets, int64_t first, int count,
                                       V is_doubtful, V is_extreme) {
      int size = size_;
      for (int lane = 0; lane < count; ++lane) {  // without a branch that the lanes would mislead
        copy_matrix(source, first + lane, matrices_[size]);
        results_[size] = dets + (first + lane) * kParts<E>;
        is_extreme_[size] = is_extreme.raw[lane] != 0;
        size += static_cast<int>(is_doubtful.raw[lane]);
      }
      size_ = size;
      if (size > kCapacity - kLanes<E>) settle();
    }

    void settle() {
      if (size_ == 0) return;
      T dets[kCapacity][kParts<E>];
      DetProblem problem{dtype_, size_, N, matrices_};
      problem.det = dets;
      RegisterKernel<E, N, false>::run(problem, kThisThread);
      for (int i = 0; i < size_; ++i) {
        if (is_extreme_[i]) try_precise_formula(dtype_, N, matrices_[i], dets[i]);
        __builtin_memcpy(results_[i], dets[i], kEntryBytes);
      }
      size_ = 0;
    }

   private:
    static constexpr int kCapacity = kTilesTogether * kLanes<E>;

    Dtype dtype_;
    int size_ = 0;
    T matrices_[kCapacity][Tile::kReals];
    T* results_[kCapacity];
    bool is_extreme_[kCapacity];
  };

  template <class Source>
  JRX_INLINE static void run_span(Source source, T* dets, int64_t count, Doubtful& doubtful) {
    const auto finish = [&](const Matrix& a, int64_t first,
                            int lanes) __attribute__((always_inline)) {
      E det;
      const Verdict verdict = expand(a, det);
      store_pack(det, dets + first * kParts<E>, lanes);
      if (__builtin_expect(any(!verdict.holds), false)) {
        doubtful.add(source, dets, first, lanes, select(verdict.holds, V(0), V(1)),
                     select(verdict.needs_elimination, V(0), V(1)));
      }
    };
    Matrix a;
    int64_t first = 0;
    for (; first + kLanes<E> <= count; first += kLanes<E>) {
      source.load(first, a);
      finish(a, first, kLanes<E>);
    }
    if (first == count) return;
    T tile[kLanes<E>][Tile::kReals];
    for (int lane = 0; lane < kLanes<E>; ++lane) {
      copy_matrix(source, smaller(first + lane, count - 1), tile[lane]);
    }
    Tile::load(tile[0], a.entries);
    finish(a, first, static_cast<int>(count - first));
  }

  // An overflow, an infinity or a NaN fails every comparison.
  JRX_INLINE static Verdict expand(const Matrix& a, E& det) {
    constexpr int kDigits = Format<T>::kMantissaBits + 1;
    constexpr T kLargestWhole = static_cast<T>(uint64_t{1} << kDigits);

    V squares(1);
    JRX_UNROLL
    for (int at = 0; at < N * N; ++at) squares = add_square(squares, a.entries[at]);
    // Underflow takes less than an ulp from a determinant of this size.
    const V least = squares * V(64 * kLargestWhole * Format<T>::kMinNormal);

    if constexpr (N == 2) {
      det = determinant_2x2(a(0, 0), a(0, 1), a(1, 0), a(1, 1));
      return {magnitude(det) > least, magnitude(det) == V(0)};
    } else {
      det = E(0);
      V terms(0);
      JRX_UNROLL
      for (int j = 0; j < 3; ++j) {
        const int left = (j + 1) % 3, right = (j + 2) % 3;
        const E negated = determinant_2x2(a(1, right), a(1, left), a(2, right), a(2, left));
        det = subtract_product(det, a(0, j), negated);
        terms = multiply_add(magnitude(a(0, j)), magnitude(negated), terms);
      }
      // Where the terms cancel, elimination finds equal rows. Small whole numbers must stay exact.
      const V size = magnitude(det), noise = terms * V(T(0x1p-10));
      Verdict verdict{size > noise + least, size - noise <= V(0)};
      if (const MaskOf<E> large = terms >= V(kLargestWhole); __builtin_expect(any(large), false)) {
        const MaskOf<E> rounds = large && is_integer(a(0, 0)) && squares <= V(3 * kLargestWhole);
        verdict = {verdict.holds && !rounds, verdict.needs_elimination || rounds};
      }
      return verdict;
    }
  }

  JRX_INLINE static V add_square(V sum, E x) {
    if constexpr (kIsComplex<E>) {
      return multiply_add(x.re, x.re, multiply_add(x.im, x.im, sum));
    } else {
      return multiply_add(x, x, sum);
    }
  }
};

}  // namespace jrx::cpu::JRX_ISA
