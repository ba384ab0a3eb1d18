// The register tile of a convolution: a few rows by a few vectors of sums, which stay in registers
// while the terms stream past. Rows and terms are both lists of offsets, so a row may be a pixel
// and a term a tap's channel, or the other way round, and no matrix of patches is ever built.
#pragma once

#include "cpu/accumulators.h"
#include "cpu/conv/forms.h"
#include "cpu/conv/microkernels.h"

namespace jrx::cpu::JRX_ISA {

constexpr int kStripVectors = kVectorRegisters == 32 ? 4 : 3;

// The sums leave room for the operands of one term. Each row also takes a pointer register.
constexpr int tile_rows(int vectors) {
  const int rows = (kVectorRegisters - 4) / vectors;
  return rows < conv::kMaxRows ? rows : conv::kMaxRows;
}

// Stores fewer than 2 * kMost lanes of each row, with a branch for each bit of their number.
template <int kMost, class T, int kRows>
JRX_INLINE void store_first_lanes(Vec<T> (&values)[kRows], T* result, const conv::Offsets* rows,
                                  int64_t count, int lanes) {
  if (lanes & kMost) {
    JRX_UNROLL
    for (int row = 0; row < kRows; ++row) {
      if (row == count) break;
      const auto raw = values[row].raw;
      __builtin_memcpy(result + rows[row].other, &raw, kMost * sizeof(T));
    }
    if (lanes == kMost) return;
    JRX_UNROLL
    for (Vec<T>& value : values) value = shuffle<Exchanged<kMost>>(value, value);
    result += kMost;
  }
  if constexpr (kMost > 1) {
    store_first_lanes<kMost / 2>(values, result, rows, count, lanes & (kMost - 1));
  }
}

template <class T, int kRows>
JRX_INLINE void put(Vec<T> (&values)[kRows], T* result, const conv::Offsets* rows, int64_t count,
                    int lanes, bool accumulate) {
  JRX_UNROLL
  for (int row = 0; row < kRows; ++row) {
    if (!accumulate || row == count) break;
    values[row] = values[row] + Vec<T>(load_sums<T>(result + rows[row].other, lanes));
  }
  if (lanes < Vec<T>::kLanes) {
    return store_first_lanes<Vec<T>::kLanes / 2>(values, result, rows, count, lanes);
  }
  JRX_UNROLL
  for (int row = 0; row < kRows; ++row) {
    if (row == count) break;
    values[row].store(result + rows[row].other);
  }
}

template <class Form, int kRows>
__attribute__((noinline)) void multiply_rows(const conv::Product& given,
                                             conv::Span<conv::Offsets> all_rows) {
  using T = typename Form::Scalar;
  using V = Vec<T>;
  constexpr int kVectors = Form::kVectors, kResults = Form::kResults;
  const conv::Product product = given;  // no store to the result can change a copy
  const Form form(product);

  for (const conv::Offsets* rows = all_rows.begin; rows < all_rows.end; rows += kRows) {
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
        for (int v = 0; v < kVectors; ++v) sums[row][v] = V(0);
      }

      if (product.result_ahead) {
        JRX_UNROLL
        for (int row = 0; row < kRows; ++row) {
          JRX_UNROLL
          for (int i = 0; i < kResults * kVectorBytes; i += conv::kLineBytes) {
            fetch_ahead<Cache::kSecond>(result + rows[row].other, product.result_ahead + i);
          }
        }
      }
      if (product.source_ahead) {
        JRX_UNROLL
        for (int row = 0; row < kRows; ++row) {
          fetch_ahead<Cache::kSecond>(lines[row], product.source_ahead);
        }
      }

      const conv::Offsets* term = product.terms.begin;
      do {
        const T* first = kVectors > 1 ? settled(factors + term->other) : factors + term->other;
        const auto add = [&](int row, int v, V x, V factor) __attribute__((always_inline)) {
          sums[row][v] = multiply_add(x, factor, sums[row][v]);
        };
        // Whichever operands are fewer stay in registers.
        if constexpr (kVectors <= kRows || Form::kHasSourceForEachVector) {
          V factor[kVectors];
          JRX_UNROLL
          for (int v = 0; v < kVectors; ++v) factor[v] = form.factor(first, v);
          JRX_UNROLL
          for (int row = 0; row < kRows; ++row) {
            JRX_UNROLL
            for (int v = 0; v < kVectors; ++v) {
              add(row, v, form.source(lines[row] + term->source, v), factor[v]);
            }
          }
        } else {
          V x[kRows];
          JRX_UNROLL
          for (int row = 0; row < kRows; ++row) x[row] = form.source(lines[row] + term->source, 0);
          JRX_UNROLL
          for (int v = 0; v < kVectors; ++v) {
            first = settled(first);  // no register is left to keep what two factors share
            const V factor = form.factor(first, v);
            JRX_UNROLL
            for (int row = 0; row < kRows; ++row) add(row, v, x[row], factor);
          }
        }
      } while (++term != product.terms.end);

      const auto finish = [&](int64_t count) __attribute__((always_inline)) {
        JRX_UNROLL
        for (int v = 0; v < kResults; ++v) {
          V values[kRows];
          JRX_UNROLL
          for (int row = 0; row < kRows; ++row) values[row] = form.result(sums[row], v);
          const int lanes = v < kResults - 1 ? V::kLanes : strip->columns - v * V::kLanes;
          put(values, result + v * V::kLanes, rows, count, lanes, product.accumulate);
        }
      };
      const auto finish_whole = [&](bool accumulate) __attribute__((always_inline)) {
        JRX_UNROLL
        for (int row = 0; row < kRows; ++row) {
          T* const line = result + rows[row].other;
          JRX_UNROLL
          for (int v = 0; v < kResults; ++v) {
            const V value = form.result(sums[row], v);
            (accumulate ? value + V::load(line + v * V::kLanes) : value)
                .store(line + v * V::kLanes);
          }
        }
      };
      // A sum of few terms is mostly this, so the usual cases have few branches.
      const int64_t left = all_rows.end - rows;
      if (left >= kRows && strip->columns == kResults * V::kLanes) {
        product.accumulate ? finish_whole(true) : finish_whole(false);
      } else if (left >= kRows && kResults == 1) {
        finish(kRows);
      } else {
        finish(left);
      }
    }
  }
}

// The last rows take a tile of half the size, if that has enough sums to be faster.
template <class Form>
void multiply(const conv::Product& product) {
  constexpr int kRows = tile_rows(Form::kVectors), kHalf = kRows / 2;
  const auto [begin, end] = product.rows;
  if constexpr (kHalf * Form::kVectors > 4) {
    if (const int rest = (end - begin) % kRows; rest > 0 && rest <= kHalf) {
      if (end - rest > begin) multiply_rows<Form, kRows>(product, {begin, end - rest});
      return multiply_rows<Form, kHalf>(product, {end - rest, end});
    }
  }
  multiply_rows<Form, kRows>(product, product.rows);
}

}  // namespace jrx::cpu::JRX_ISA
