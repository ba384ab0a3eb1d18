// Sums of wide columns: the middle axis of [slabs][rows][width].
//
// The vectors of one row of every slab are numbered through, and a block takes a strip of them. Its
// threads lie `lanes` across the strip and `down` along the rows. Where strips would be too few to
// fill the GPU, they get narrower and deeper. Only then are the rows split, which takes a second
// pass, and a narrow strip leaves few parts for that.
#pragma once

#include <algorithm>
#include <optional>

#include "gpu/runtime/grids.h"
#include "gpu/sum/line.h"
#include "plan/sum.h"

namespace jrx::gpu {

struct ColumnsPlan {
  int64_t slabs, rows, width;
  Divider vectors_per_row, strips;
  int vectors, vectors_per_strip;
  int lanes_log2, down;
  int splits;
  int64_t rows_per_split;
};

// For a shape without `near`. Aims for `blocks` or somewhat fewer, and a strip has `narrowest`
// vectors or more, if there are so many. Gives nothing if they cannot be numbered in 32 bits.
template <class In, class A>
std::optional<ColumnsPlan> plan_columns(const SumShape& shape, int narrowest, int64_t blocks,
                                        int64_t max_parts, int64_t max_index) {
  using Team = Teams<In, A>;
  constexpr int kPerCacheLine = 8;
  const int64_t width = shape.middle * shape.inner, per_row = divide_up(width, kPerVector<In>);
  const int64_t vectors = shape.outer * per_row;
  // Of the main loop, if a team lay all across.
  const int64_t trips = shape.far / (Team::kCount * kInFlight);

  // Strips are of even width, in whole cache lines.
  const auto strip_for = [&](int lanes) {
    const int64_t even = divide_up(vectors, divide_up(vectors, lanes));
    return static_cast<int>(std::min<int64_t>(round_up(even, kPerCacheLine), lanes));
  };
  int lanes = Team::kThreads, down = 1;
  while (2 * down <= trips && lanes > 1 && divide_up(vectors, lanes / 2) <= blocks &&
         strip_for(lanes / 2) >= std::min<int64_t>(narrowest, vectors)) {
    lanes /= 2;
    down *= 2;
  }
  const int strip = strip_for(lanes);
  const int64_t strips = divide_up(vectors, strip);
  const int64_t splits = std::min({blocks / strips, trips / down / 2, max_parts / shape.outputs()});
  const int64_t rows_per_split = divide_up(shape.far, std::max<int64_t>(splits, 1));

  Narrower narrow(max_index);
  narrow.require(strips * std::max<int64_t>(lanes, splits));
  const ColumnsPlan plan{shape.outer,
                         shape.far,
                         width,
                         narrow.divider(per_row),
                         narrow.divider(strips),
                         narrow(vectors),
                         strip,
                         __builtin_ctz(lanes),
                         down,
                         narrow(divide_up(shape.far, rows_per_split)),
                         rows_per_split};
  return narrow.all_fit() ? std::optional(plan) : std::nullopt;
}

struct ColumnsArguments {
  ColumnsPlan plan;
  const void* operand;
  Results results;
  Collapse collapse;
  int first_block = 0;
};

// Stores the first `length` sums, which may be more than there are.
template <class Out, class A, int kCount>
JRX_DEVICE void store_sums(const A (&sums)[kCount], Out* target, int64_t length) {
  Out results[kCount];
  JRX_UNROLL
  for (int e = 0; e < kCount; ++e) results[e] = narrowed<Out>(sums[e]);
  if (length >= kCount) return store_vector(results, target);
  JRX_UNROLL
  for (int e = 0; e < kCount - 1; ++e) {
    if (e < length) target[e] = results[e];
  }
}

template <class In, class A>
__global__ void __launch_bounds__(kSumThreads) sum_columns(ColumnsArguments arguments) {
  using Team = Teams<In, A>;
  constexpr int kEach = kPerVector<In>;
  const ColumnsPlan& plan = arguments.plan;
  const Results& results = arguments.results;
  const Division block = plan.strips.divide(arguments.first_block + blockIdx.x);
  const int split = block.quotient, first = block.remainder * plan.vectors_per_strip;
  const int vectors = smaller(plan.vectors - first, plan.vectors_per_strip);

  struct Place {
    int64_t slab, column;
  };
  const auto place_of = [&](int lane) JRX_LAMBDA {
    const Division vector = plan.vectors_per_row.divide(first + lane);
    return Place{vector.quotient, int64_t{vector.remainder} * kEach};
  };
  const auto output_of = [&](Place place) JRX_LAMBDA {
    return (split * plan.slabs + place.slab) * plan.width + place.column;
  };

  const int row = Team::member() >> plan.lanes_log2;
  const int lane = Team::member() - (row << plan.lanes_log2);
  const Place own = place_of(lane);
  A sums[kEach] = {};
  if (lane < vectors) {
    const int64_t slab_size = plan.rows * plan.width, slab = own.slab * slab_size;
    const int64_t begin = split * plan.rows_per_split;
    const int64_t end = smaller(begin + plan.rows_per_split, plan.rows);
    const Series series{slab + (begin + row) * plan.width + own.column, plan.down * plan.width,
                        slab + end * plan.width};
    Terms<In, A>(arguments.operand, plan.slabs * slab_size)
        .add(Team::share(series), 0, plan.width, sums);
  }

  if constexpr (Team::kCount == 1) {
    if (plan.down == 1 && are_aligned(results.first, plan.width * results.bytes)) {
      if (lane >= vectors) return;
      return results.visit<A>([&](auto* target) JRX_LAMBDA {
        store_sums(sums, target + output_of(own), plan.width - own.column);
      });
    }
  }
  const Line<A> line;
  Team::fill(line, sums);
  arguments.collapse.run<A>(line, 0, 1, [&](unsigned index, A sum) JRX_LAMBDA {
    Place place = place_of(index / kEach);
    place.column += index % kEach;
    if (static_cast<int>(index / kEach) < vectors && place.column < plan.width) {
      results.put(output_of(place), sum);
    }
  });
}

template <class In, class A>
Status launch_columns(const ColumnsPlan& plan, const void* operand, Results results,
                      const Limits& limits, void* stream) {
  const ColumnsArguments arguments{plan, operand, results,
                                   Collapse(1, plan.down, kPerVector<In> << plan.lanes_log2)};
  const Grid grid{int64_t{plan.strips.divisor()} * plan.splits, kSumThreads,
                  Line<A>{}.end(Teams<In, A>::kWidth)};
  return launch_in_grids(sum_columns<In, A>, grid, limits, stream, arguments);
}

}  // namespace jrx::gpu
