// The smallest matrices: one a lane, with the order fixed at compile time. A tile goes from memory
// through registers to its results in straight-line code, so the kernel keeps up with memory.
#pragma once

#include "cpu/factor/batch.h"
#include "cpu/factor/small_tile.h"
#include "numeric/balance.h"
#include "numeric/closed_forms.h"
#include "numeric/small_matrix.h"

namespace jrx::cpu::JRX_ISA {

template <class E, int N, bool kInvert>
class RegisterKernel {
  using T = ScalarOf<E>;
  using V = RealOf<E>;
  using Matrix = SmallMatrix<E, N>;
  using Tile = SmallTile<E, N>;

 public:
  static void run(const DetProblem& problem, const Pool& pool) {
    for_tiles<E>(problem, pool, 0, RegisterKernel(problem.transposed));
  }

  JRX_INLINE Determinant<E> operator()(const T* matrices, T* inverses, void*) const {
    Tile::prefetch(matrices);
    if (kInvert) Tile::template prefetch<true>(inverses);
    Matrix a;
    Tile::load(matrices, a.entries);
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
    Tile::load(matrices, a.entries);
    det.replace_if(special, factor_special<kInvert>(a));
    JRX_UNROLL
    for (int at = 0; at < N * N; ++at) {
      inverse.entries[at] = select(special, a.entries[at], inverse.entries[at]);
    }
  }

  JRX_INLINE void store(Matrix& a, T* inverses) const {
    if (transposed_) a.transpose();
    Tile::store(a.entries, inverses);
  }

  bool transposed_;
};

}  // namespace jrx::cpu::JRX_ISA
