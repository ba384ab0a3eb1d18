// What each conv::Form puts into the lanes: of a term's source and factors, and of a row's result.
#pragma once

#include "cpu/conv/microkernels.h"
#include "cpu/shuffle.h"

namespace jrx::cpu::JRX_ISA {

// Lanes change places with those at this distance, a power of two.
template <int kDistance>
struct Exchanged {
  static constexpr unsigned source(int i) { return i ^ kDistance; }
};

// Of each such pair of lanes, the first is from one operand and the second from the other.
template <int kLanes, int kDistance>
struct Blended {
  static constexpr unsigned source(int i) { return i + (i & kDistance ? kLanes : 0); }
};

// The first lane of each pair is the sum of that pair in a, and the second of that in b.
template <int kDistance, class T>
JRX_INLINE Vec<T> add_pairs(Vec<T> a, Vec<T> b) {
  using Blend = Blended<Vec<T>::kLanes, kDistance>;
  const Vec<T> others = shuffle<Blend>(b, a);
  return shuffle<Blend>(a, b) + shuffle<Exchanged<kDistance>>(others, others);
}

// In each run of two or four lanes, lane i is the sum of that run of v[i], for i below kCount.
template <int kRun, int kCount, class T>
JRX_INLINE Vec<T> sums_of_runs(const Vec<T>* v) {
  if constexpr (kRun == 2) {
    return add_pairs<1>(v[0], v[kCount - 1]);
  } else {
    return add_pairs<1>(add_pairs<2>(v[0], v[2]), add_pairs<2>(v[1], v[kCount == 4 ? 3 : 1]));
  }
}

// Plain vectors throughout. Each form replaces what it does otherwise.
template <class T, int kCount>
struct PlainForm {
  using Scalar = T;
  static constexpr int kVectors = kCount;  // of sums in a row
  static constexpr int kResults = kCount;  // the vectors that they become
  static constexpr bool kHasSourceForEachVector = false;

  JRX_INLINE explicit PlainForm(const conv::Product&) {}
  JRX_INLINE Vec<T> source(const T* at, int) const { return Vec<T>::load(at); }
  JRX_INLINE Vec<T> factor(const T* at, int v) const {
    return Vec<T>::load(at + v * Vec<T>::kLanes);
  }
  JRX_INLINE Vec<T> result(const Vec<T>* sums, int v) const { return sums[v]; }
};

template <class T, int kCount>
struct Wide : PlainForm<T, kCount> {
  using PlainForm<T, kCount>::PlainForm;
  JRX_INLINE Vec<T> source(const T* at, int) const { return Vec<T>(*at); }
};

template <class T, int kCount>
struct Depthwise : PlainForm<T, kCount> {
  static constexpr bool kHasSourceForEachVector = true;

  using PlainForm<T, kCount>::PlainForm;
  JRX_INLINE Vec<T> source(const T* at, int v) const { return this->factor(at, v); }
};

template <class T, int kCount>
struct Thin : PlainForm<T, kCount> {
  static constexpr int kResults = 1, kRun = kCount > 2 ? 4 : 2;
  const int64_t column_stride;

  JRX_INLINE explicit Thin(const conv::Product& product)
      : PlainForm<T, kCount>(product), column_stride(product.column_stride) {}
  JRX_INLINE Vec<T> factor(const T* at, int v) const {
    return Vec<T>::load(at + v * column_stride);
  }

  JRX_INLINE Vec<T> result(const Vec<T>* sums, int) const {
    return add_runs<kRun>(sums_of_runs<kRun, kCount>(sums));
  }

  template <int kLength>
  JRX_INLINE static Vec<T> add_runs(Vec<T> v) {
    if constexpr (kLength < Vec<T>::kLanes) {
      return add_runs<2 * kLength>(v + shuffle<Exchanged<kLength>>(v, v));
    } else {
      return v;
    }
  }
};

template <class T>
struct Grouped : PlainForm<T, 1> {
  const Permutation<T> pick;

  JRX_INLINE explicit Grouped(const conv::Product& product)
      : PlainForm<T, 1>(product),
        pick([&](int lane) { return lane / int(product.group_columns) * product.group_sources; }) {}
  JRX_INLINE Vec<T> source(const T* at, int) const { return pick(Vec<T>::load(at)); }
};

// Groups of kSources channels, with a vector of sums for each of their kColumns columns. Lanes move
// once for a result, and not for each term.
template <class T, int kSources, int kColumns>
struct Segmented : PlainForm<T, kColumns> {
  static_assert(kSources == kColumns || (kSources == 2 && kColumns == 1));
  static constexpr int kResults = 1;

  using PlainForm<T, kColumns>::PlainForm;
  JRX_INLINE Vec<T> result(const Vec<T>* v, int) const {
    const Vec<T> sums = sums_of_runs<kSources, kColumns>(v);
    return kColumns == kSources ? sums : shuffle<EverySecond<0>>(sums, sums);
  }
};

// The gradient of its weights, where lanes move once for all rows of a term.
template <class T, int kSources, int kColumns>
struct SegmentedWeights : PlainForm<T, kColumns> {
  using PlainForm<T, kColumns>::PlainForm;

  template <int kColumn>
  struct Column {
    static constexpr unsigned source(int i) { return i / kSources * kColumns + kColumn; }
  };
  template <int kColumn = 0>
  JRX_INLINE Vec<T> factor(const T* at, int v) const {
    if constexpr (kColumn + 1 < kColumns) {
      if (v > kColumn) return factor<kColumn + 1>(at, v);
    }
    const Vec<T> columns = Vec<T>::load(at);
    return shuffle<Column<kColumn>>(columns, columns);
  }
};

}  // namespace jrx::cpu::JRX_ISA
