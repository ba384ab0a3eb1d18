// How the direct kernels lay their threads over an array.
#pragma once

#include "gpu/conv/views.h"

namespace jrx::gpu::conv {

// From one position of a strip to the next, in one array.
struct Step {
  int y, x;
  int64_t offset;

  JRX_DEVICE void move(int (&position)[kSpace], int64_t& place) const {
    position[kY] += y;
    position[kX] += x;
    place += offset;
  }
};

// A *strip* is the positions of one phase that one thread takes. It runs down a column, where its
// rows share their sources. Failing that its positions are spread evenly over a row. Either way,
// neighbouring strips are neighbours in memory at each of their positions.
struct Strips {
  Divider counts[kSpace];
  int rows;  // from one strip to the next below it
  Step source, target;

  int64_t in_a_sample() const {
    return int64_t{counts[kZ].divisor()} * counts[kY].divisor() * counts[kX].divisor();
  }
  // The first position of a strip.
  JRX_DEVICE int start(int axis, Digits& digits) const {
    return digits.take(counts[axis]) * (axis == kY ? rows : 1);
  }
};

inline Strips plan_strips(const Gather& gather, const Arrays& views, int length, Narrower& narrow) {
  const GatherAxis &z = gather.axes[1], &y = gather.axes[2], &x = gather.axes[3];
  const int64_t down = divide_up(y.positions(), length), across = divide_up(x.positions(), length);
  // Columns are worth a quarter more threads.
  const bool in_columns = 4 * down * x.positions() <= 5 * y.positions() * across;
  const auto step = [&](const ArrayView& array, int64_t along_y, int64_t along_x) {
    const int rows = in_columns ? narrow(along_y) : 0;
    const int columns = in_columns ? 0 : narrow(across * along_x);
    return Step{rows, columns, array.along(kY, rows) + array.along(kX, columns)};
  };
  return {{narrow.divider(z.positions()), narrow.divider(in_columns ? down : y.positions()),
           narrow.divider(in_columns ? x.positions() : across)},
          in_columns ? length : 1,
          step(views.source, y.source_step, x.source_step),
          step(views.target, y.target_step, x.target_step)};
}

// How many of its quads lie in neighbouring lanes. One line of memory is enough, and leaves the
// other lanes of a block to neighbours in space, which read the same sources.
inline int64_t quads_side_by_side(const Job& job, int64_t quads) {
  if (!runs_along_channels(job.gather)) return 1;
  const int in_a_line = kLineBytes / (kQuad * size_of(job.problem.dtype));
  return quads % in_a_line == 0 ? in_a_line : quads;
}

// Returns Family<T, kDepthwise>::variant().
template <template <class, bool> class Family>
auto pick_variant(const Job& job) {
  return job.visit_type([&](auto type) {
    using T = decltype(type);
    return is_depthwise(job.gather) ? Family<T, true>::variant() : Family<T, false>::variant();
  });
}

}  // namespace jrx::gpu::conv
