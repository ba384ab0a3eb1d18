// Cholesky with vectors along the rows of one matrix. A few rows of U at a time take the products
// of all rows above them in registers, so each entry is written twice and no more.
#pragma once

#include "cpu/factor/packed_matrix.h"
#include "cpu/factor/products.h"
#include "cpu/solve/orientation.h"

namespace jrx::cpu::JRX_ISA {

template <class E>
class BlockCholesky {
  using T = ScalarOf<E>;
  using V = RealOf<E>;
  static constexpr int kRows = kProductRows<E>, kPacks = kProductPacks<E>;

 public:
  static size_t scratch_bytes(int n) {
    return sizeof(E) * PackedMatrix<E>::lines_for(n) * PackedMatrix<E>::pitch_for(n);
  }

  BlockCholesky(const SolveProblem& problem, void* scratch)
      : n_(problem.n),
        width_(PackedMatrix<E>::width_for(n_)),
        way_(problem),
        a_{static_cast<E*>(scratch), PackedMatrix<E>::pitch_for(n_)} {}

  void run(const T* matrix, T* factor) const {
    load(matrix);
    MaskOf<E> definite = V(0) == V(0);
    for (int i = 0; i < n_ && any(definite); i += kRows) {
      for (int pack = i / kLanes<E>; pack < width_ && i > 0; pack += kPacks) update(i, pack);
      definite = finish_rows(i);
    }
    store(definite, factor);
  }

 private:
  // Lanes before the diagonal may hold anything, and stay among themselves.
  void load(const T* matrix) const {
    const bool lower = way_.averages || way_.transposes_operand;
    const bool upper = way_.averages || !way_.transposes_operand;
    for (int i = 0; i < n_; ++i) {
      const int diagonal = i / kLanes<E>;
      load_row(matrix, n_, i, lower ? 0 : diagonal, upper ? width_ : diagonal + 1, a_,
               [](int, E) {});
    }
    clear_padding_rows(n_, a_);
    for (int i = n_; i < a_.lines_for(n_); ++i) *a_.entry(i, i) = 1;
    if (!lower) return;
    const Orientation way = way_;
    mirror(true, [way](E& entry, E mirrored) JRX_LAMBDA {
      if (way.averages) mirrored = hermitian_mean(mirrored, entry);
      entry = way.transposes_operand ? mirrored : conjugate(mirrored);
    });
  }

  void store(MaskOf<E> definite, T* factor) const {
    const bool lower = way_.transposes_result;
    if (lower) mirror(false, [](E& entry, E mirrored) JRX_LAMBDA { entry = mirrored; });
    store_rows<E>(factor, n_, [=, a = a_, way = way_](int i, int pack) JRX_LAMBDA {
      const int diagonal = i / kLanes<E>;
      if (lower ? pack > diagonal : pack < diagonal) return E(0);
      const E entries = way.finished(a.line(i)[pack], definite);
      if (pack != diagonal) return entries;
      return select(lower ? lanes_from<E>(i + 1, pack) : !lanes_from<E>(i, pack), E(0), entries);
    });
  }

  // Calls put(vector, its mirror image) in the squares of one triangle.
  template <class Put>
  JRX_INLINE void mirror(bool to_upper, const Put& put) const {
    const PackedMatrix<E> a = a_;
    for (int i = 0; i < width_; ++i) {
      for (int j = to_upper ? i : 0; j < (to_upper ? width_ : i + 1); ++j) {
        transpose_square(a, j * kLanes<E>, i, [&](int lane, E mirrored) JRX_LAMBDA {
          put(a.line(i * kLanes<E> + lane)[j], mirrored);
        });
      }
    }
  }

  template <int kWidth = kPacks>
  __attribute__((noinline)) void update(int i, int pack) const {
    if constexpr (kWidth > 1) {
      if (pack + kWidth > width_) return update<kWidth - 1>(i, pack);
    }
    const T* const above = a_.entry(0, i);
    const int64_t stride = a_.pitch * kLanes<E> * kParts<E>;
    subtract_products<kRows, kWidth>(
        a_.line(i) + pack, a_.line(0) + pack, a_.pitch, i, [=](int r, int m) JRX_LAMBDA {
          return conjugate(PackedMatrix<E>::broadcast(above + m * stride + r));
        });
  }

  JRX_INLINE MaskOf<E> finish_rows(int i) const {
    const PackedMatrix<E> a = a_;
    SmallMatrix<E, kRows> block;
    for_upper_entries<kRows>([&](int r, int c)
                                 JRX_LAMBDA { block(r, c) = a.broadcast(a.entry(i + r, i) + c); });
    V reciprocals[kRows];
    const MaskOf<E> definite = factor_cholesky(block, reciprocals);
    for (int pack = i / kLanes<E>, end = width_; pack < end; ++pack) {
      E rows[kRows];
      JRX_UNROLL
      for (int r = 0; r < kRows; ++r) {
        E sum = a.line(i + r)[pack];
        JRX_UNROLL
        for (int m = 0; m < kRows; ++m) {
          if (m < r) sum = subtract_product(sum, conjugate(block(m, r)), rows[m]);
        }
        a.line(i + r)[pack] = rows[r] = sum * reciprocals[r];
      }
    }
    JRX_UNROLL
    for (int r = 0; r < kRows; ++r) {
      assign_if(lane_at<E>(i + r), a.line(i + r)[i / kLanes<E>], block(r, r));
    }
    return definite;
  }

  const int n_;
  const int width_;
  const Orientation way_;
  const PackedMatrix<E> a_;
};

}  // namespace jrx::cpu::JRX_ISA
