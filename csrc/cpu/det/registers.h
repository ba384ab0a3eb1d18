// The smallest matrices: one a lane, with the order fixed at compile time. A tile goes from memory
// through registers to its results in straight-line code, so the kernel keeps up with memory.
#pragma once

#include "cpu/det/batch.h"
#include "numeric/balance.h"
#include "numeric/closed_forms.h"

namespace jrx::cpu::JRX_ISA {

template <class E, int N, bool kInvert>
class RegisterKernel {
  using T = ScalarOf<E>;
  using V = RealOf<E>;
  using Matrix = SmallMatrix<E, N>;

  static constexpr int kReals = N * N * kParts<E>;
  // Reals that fill no piece of their own are moved in one that overlaps the piece before.
  static constexpr int kInWholePieces = kReals / kPiece<T> * kPiece<T>;
  static constexpr int kLastPiece = kReals - kPiece<T>;

 public:
  static void run(const DetProblem& problem, const Pool& pool) {
    for_tiles<E>(problem, pool, 0, RegisterKernel(problem.transposed));
  }

  JRX_INLINE Determinant<E> operator()(const T* matrices, T* inverses, void*) const {
    // Hardware prefetchers stop at each page's end.
    JRX_UNROLL
    for (int line = 0; line < kReals * kVectorBytes; line += 64) {
      __builtin_prefetch(reinterpret_cast<const char*>(matrices) + kPrefetchBytes + line);
      if (kInvert) __builtin_prefetch(reinterpret_cast<char*>(inverses) + kPrefetchBytes + line, 1);
    }
    Matrix a;
    load(matrices, a);
    const Norms<V, N> norms = norms_of(a);
    MaskOf<E> special{};
    if constexpr (N == 2 || N == 3) special = is_special(a, norms.check);

    // Up to order 2 there is no pivot to choose.
    MaskOf<E> suspect = !(N > 2 ? norms.check.is_plain() : norms.check.in_range());
    const bool plain = __builtin_expect(!any(suspect), true);
    V weights[N]{};
    if (N > 2 && !plain) suspect = weigh_rows(a, norms, weights);
    Balance<E, N> balance;
    const bool balanced = __builtin_expect(!plain && any(suspect), false);
    if (balanced) {
      on_copy(a, [&balance, suspect](Matrix& copy) { balance.apply(copy, suspect); });
      JRX_UNROLL
      for (int i = 0; i < N; ++i) weights[i] = select(suspect, balance.weight(i), weights[i]);
    }

    const Care care = plain ? Care::kPlain : balanced ? Care::kBalanced : Care::kWeighted;
    Determinant<E> det = factor<kInvert>(a, weights, care, transposed_);
    if (balanced) {
      const MaskOf<E> defined = det.restore(balance.total, balance.finite);
      if constexpr (kInvert) {
        on_copy(a, [&balance, defined](Matrix& copy) { balance.restore_inverse(copy, defined); });
      }
    }
    if constexpr (N == 2 || N == 3) {
      if (__builtin_expect(any(special), false)) replace_special(matrices, special, a, det);
    }
    if constexpr (kInvert) store(a, inverses);
    return det;
  }

 private:
  static constexpr int kPrefetchBytes = 4096;

  explicit RegisterKernel(bool transposed) : transposed_(transposed) {}

  // A rare step that needs the matrix in memory gets a copy, so that `a` can stay in registers.
  template <class Step>
  JRX_INLINE static void on_copy(Matrix& a, Step step) {
    Matrix copy = a;
    with_underflow(Underflow::kGradual, [&copy, step] { step(copy); });
    a = copy;
  }

  JRX_INLINE void replace_special(const T* matrices, MaskOf<E> special, Matrix& inverse,
                                  Determinant<E>& det) const {
    Matrix a;
    load(matrices, a);
    det.replace_if(special, factor_special<kInvert>(a));
    JRX_UNROLL
    for (int at = 0; at < N * N; ++at) {
      inverse.entries[at] = select(special, a.entries[at], inverse.entries[at]);
    }
  }

  JRX_INLINE static V& real_at(Matrix& a, int index) {
    if constexpr (kIsComplex<E>) {
      return index % 2 ? a.entries[index / 2].im : a.entries[index / 2].re;
    } else {
      return a.entries[index];
    }
  }

  template <int kFirst, int kCount>
  JRX_INLINE static void load_range(const T* matrices, Matrix& a) {
    V columns[kCount];
    load_columns<kCount>(matrices + kFirst, kReals, columns);
    JRX_UNROLL
    for (int i = 0; i < kCount; ++i) real_at(a, kFirst + i) = columns[i];
  }

  template <int kFirst, int kCount>
  JRX_INLINE static void store_range(Matrix& a, T* inverses) {
    V columns[kCount];
    JRX_UNROLL
    for (int i = 0; i < kCount; ++i) columns[i] = real_at(a, kFirst + i);
    store_columns<kCount>(columns, inverses + kFirst, kReals);
  }

  template <int kFirst = 0>
  JRX_INLINE static void load(const T* matrices, Matrix& a) {
    if constexpr (N == 1) {
      a(0, 0) = load_pack<E>(matrices);
    } else if constexpr (kFirst < kInWholePieces) {
      constexpr int kCount = kInWholePieces - kFirst < 16 ? kInWholePieces - kFirst : 16;
      load_range<kFirst, kCount>(matrices, a);
      load<kFirst + kCount>(matrices, a);
    } else if constexpr (kFirst < kReals) {
      load_range<kLastPiece, kPiece<T>>(matrices, a);
    }
  }

  template <int kFirst = 0>
  JRX_INLINE static void store_as_is(Matrix& a, T* inverses) {
    if constexpr (N == 1) {
      store_pack(a(0, 0), inverses);
    } else if constexpr (kFirst < kInWholePieces) {
      constexpr int kCount = kInWholePieces - kFirst < 16 ? kInWholePieces - kFirst : 16;
      store_range<kFirst, kCount>(a, inverses);
      store_as_is<kFirst + kCount>(a, inverses);
    } else if constexpr (kFirst < kReals) {
      store_range<kLastPiece, kPiece<T>>(a, inverses);
    }
  }

  JRX_INLINE void store(Matrix& a, T* inverses) const {
    if (transposed_) a.transpose();
    store_as_is(a, inverses);
  }

  bool transposed_;
};

}  // namespace jrx::cpu::JRX_ISA
