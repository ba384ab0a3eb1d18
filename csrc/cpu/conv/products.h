// The register tile of a convolution: a few rows by a few vectors of sums, which stay in registers
// while the terms stream past. Rows and terms are both lists of offsets, so a row may be a pixel
// and a term a tap's channel, or the other way round, and no matrix of patches is ever built.
#pragma once

#include "cpu/accumulators.h"
#include "cpu/conv/microkernels.h"
#include "cpu/shuffle.h"

namespace jrx::cpu::JRX_ISA {

constexpr int kStripVectors = kVectorRegisters == 32 ? 4 : 3;

// The sums leave room for the factors and a source element. Each row also takes a pointer register.
template <int kVectors>
constexpr int kTileRows =
    (kVectorRegisters - 1) / kVectors - 1 < conv::kMaxRows ? (kVectorRegisters - 1) / kVectors - 1
                                                           : conv::kMaxRows;

// Lane i of the result is the sum of the lanes of v[i].
template <int kVectors, class T>
JRX_INLINE Vec<T> sums_of_lanes(const Vec<T>* v) {
  const auto halve = [](Vec<T> a, Vec<T> b) {
    return shuffle<EverySecond<0>>(a, b) + shuffle<EverySecond<1>>(a, b);
  };
  Vec<T> sums = halve(v[0], v[kVectors > 1]);
  if constexpr (kVectors > 2) sums = halve(sums, halve(v[2], v[kVectors - 1]));
  JRX_UNROLL
  for (int left = Vec<T>::kLanes / (kVectors > 2 ? 4 : 2); left > 1; left /= 2) {
    sums = halve(sums, sums);
  }
  return sums;
}

template <class T>
JRX_INLINE void put(Vec<T> sums, T* result, int columns, bool accumulate) {
  if (accumulate) sums = sums + Vec<T>(load_sums<T>(result, columns));
  store_sums(sums.raw, result, columns);
}

template <class T, conv::Form kForm, int kVectors>
void multiply(const conv::Product& given) {
  using V = Vec<T>;
  using conv::Form;
  constexpr int kRows = kTileRows<kVectors>;
  const conv::Product product = given;  // no store to the result can change a copy
  const int64_t vector_stride = kForm == Form::kThin ? product.column_stride : V::kLanes;

  [[maybe_unused]] const Permutation<T> sources([&](int lane) {
    return kForm == Form::kGrouped ? lane / int(product.group_columns) * product.group_sources : 0;
  });

  for (const conv::Offsets* rows = product.rows.begin; rows < product.rows.end; rows += kRows) {
    for (const conv::Strip* strip = product.strips.begin; strip < product.strips.end; ++strip) {
      const T* const source = settled(static_cast<const T*>(product.source) + strip->source);
      const T* const factors = settled(static_cast<const T*>(product.factors) + strip->factors);
      T* const result = settled(static_cast<T*>(product.result) + strip->result);
      const T* lines[kRows];
      V sums[kRows][kVectors];
      JRX_UNROLL
      for (int row = 0; row < kRows; ++row) {
        lines[row] = settled(source + rows[row].source);
        JRX_UNROLL
        for (int v = 0; v < kVectors; ++v) {
          sums[row][v] = V(0);
        }
      }

      if (kForm != Form::kThin && product.result_is_cold) {
        JRX_UNROLL
        for (int row = 0; row < kRows; ++row) {
          JRX_UNROLL
          for (int i = 0; i < kVectors * V::kLanes; i += conv::kLineBytes / sizeof(T)) {
            fetch_ahead<Cache::kSecond>(result + rows[row].other, i * sizeof(T));
          }
        }
      }

      const conv::Offsets* term = product.terms.begin;
      do {
        V factor[kVectors];
        const T* const first =
            kVectors > 1 ? settled(factors + term->other) : factors + term->other;
        JRX_UNROLL
        for (int v = 0; v < kVectors; ++v) factor[v] = V::load(first + v * vector_stride);
        JRX_UNROLL
        for (int row = 0; row < kRows; ++row) {
          const T* const at = lines[row] + term->source;
          V x = kForm == Form::kWide ? V(*at) : V::load(at);
          if constexpr (kForm == Form::kGrouped) x = sources(x);
          JRX_UNROLL
          for (int v = 0; v < kVectors; ++v)
            sums[row][v] = multiply_add(x, factor[v], sums[row][v]);
        }
      } while (++term != product.terms.end);

      const auto finish = [&](int64_t count, int columns,
                              bool accumulate) __attribute__((always_inline)) {
        JRX_UNROLL
        for (int row = 0; row < kRows; ++row) {
          if (row == count) break;
          T* const line = result + rows[row].other;
          if constexpr (kForm == Form::kThin) {
            put(sums_of_lanes<kVectors>(sums[row]), line, kVectors, accumulate);
          } else {
            JRX_UNROLL
            for (int v = 0; v < kVectors; ++v) {
              const int left = v < kVectors - 1 ? V::kLanes : columns - v * V::kLanes;
              put(sums[row][v], line + v * V::kLanes, left, accumulate);
            }
          }
        }
      };
      // A sum of few terms is mostly this, so the usual case has no branches.
      constexpr int kColumns = kForm == Form::kThin ? kVectors : kVectors * V::kLanes;
      if (product.rows.end - rows >= kRows && strip->columns == kColumns && !product.accumulate) {
        finish(kRows, kColumns, false);
      } else {
        finish(product.rows.end - rows, strip->columns, product.accumulate);
      }
    }
  }
}

}  // namespace jrx::cpu::JRX_ISA
