// Spreads the units of a kernel's work over threads.
#pragma once

#include "cpu/float_mode.h"
#include "cpu/parallel.h"
#include "numeric/real.h"
#include "plan/rounding.h"

namespace jrx::cpu {

// Calls body(worker, begin, end) on ranges that cover [0, units), with subnormals flushed.
template <class Body>
void for_ranges(const Pool& pool, int workers, int64_t units, const Body& body) {
  // Enough ranges to even out a late start, few enough for the prefetchers to see long runs.
  const int64_t each = workers == 1 ? 1 : 16, length = divide_up(units, each * workers);
  const int64_t rounds = divide_up(divide_up(units, length), workers);
  parallel_for(pool, workers, rounds * workers, [&](int worker, int64_t turn) {
    // Ranges that run together lie far apart: threads that touch the same fresh huge page would
    // each clear one.
    const int64_t begin = (turn % workers * rounds + turn / workers) * length;
    if (begin >= units) return;
    with_underflow(Underflow::kFlush, [&] { body(worker, begin, smaller(begin + length, units)); });
  });
}

}  // namespace jrx::cpu
