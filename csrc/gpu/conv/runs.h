// What the two sliding kernels share: runs of channels, and the way of a window along a row.
#pragma once

#include <numeric>

#include "gpu/conv/views.h"

namespace jrx::gpu::conv {

// The neighbouring channels that a thread loads at once: 16 bytes of a depthwise layer, and a quad
// of a group. They stay as they were stored until they are needed.
template <class T, bool kDepthwise>
struct Run {
  static constexpr int kWidth = kDepthwise ? kPerVector<T> : kQuad;
  using Bits = std::conditional_t<kWidth == kPerVector<T>, Bits128, uint64_t>;

  Bits bits = {};

  JRX_DEVICE void load(const T* first) { bits = *reinterpret_cast<const Bits*>(first); }

  template <int kCount>
  JRX_LONG_DEVICE void widen(float (&values)[kCount], int first = 0) const {
    struct Words {
      uint32_t at[sizeof(Bits) / 4];
    };
    const Words words = bit_cast<Words>(bits);
    JRX_UNROLL
    for (int e = 0; e < kCount; ++e) values[e] = element_of<T>(words.at, first + e);
  }
};

template <class T, int kWidth>
JRX_LONG_DEVICE void write_run(T* first, const float (&values)[kWidth]) {
  if constexpr (kWidth == kPerVector<T>) {
    Vector<T> vector;
    JRX_UNROLL
    for (int e = 0; e < kWidth; ++e) vector.elements[e] = rounded<T>(values[e]);
    *reinterpret_cast<Bits128*>(first) = bit_cast<Bits128>(vector);
  } else {
    JRX_UNROLL
    for (int e = 0; e < kWidth; e += kQuad) write_vectorised(first + e, values + e);
  }
}

// The width of a run, or 0 if the arrays have none.
inline int run_width(const Job& job, const Arrays& views) {
  // With more, the direct kernel's lanes share a sum and read whole lines.
  constexpr int kMaxSources = 12;
  const bool depthwise = is_depthwise(job.gather);
  const int width = depthwise ? vector_width(job) : kQuad;
  const bool suits = job.problem.dtype != Dtype::kF64 && job.gather.source.channels <= kMaxSources;
  return suits && views.source.has_runs_of(width) && views.target.has_runs_of(width) ? width : 0;
}

// Along the last axis, moving on by `positions` or by `taps` moves a source equally far, by `step`.
// So positions and taps that are spaced like this share their sources, at any stride and dilation.
struct Slide {
  Divider positions;
  int taps, step;
  int64_t offset;  // of a step
};

// A kernel may count `overshoot` steps past the last position and the last tap.
inline Slide plan_slide(const GatherAxis& axis, const ArrayView& source, int overshoot,
                        Narrower& narrow) {
  const int64_t reach = std::abs(axis.reach), common = std::gcd(axis.source_step, reach);
  const int64_t positions = reach / common, taps = axis.source_step / common;
  const int step = narrow(positions * axis.source_step);
  narrow.require(axis.positions() * axis.source_step + axis.taps * axis.dilation +
                 std::abs(axis.padding) + int64_t{overshoot} * step);
  narrow.require((axis.positions() + overshoot * positions) * axis.target_step);
  return {narrow.divider(positions), narrow(taps), step, source.along(kX, step)};
}

// Returns Family<T, kDepthwise>::variant(), for any type but float64.
template <template <class, bool> class Family>
auto pick_sliding_variant(const Job& job) {
  return job.visit_type([&](auto type) {
    using T = std::conditional_t<sizeof type == 2, decltype(type), float>;
    return is_depthwise(job.gather) ? Family<T, true>::variant() : Family<T, false>::variant();
  });
}

}  // namespace jrx::gpu::conv
