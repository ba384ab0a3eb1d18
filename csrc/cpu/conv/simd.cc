// The inner loops of the convolutions, for one instruction set. run.cc drives them.
#include "cpu/conv/copies.h"
#include "cpu/conv/products.h"
#include "cpu/conv/run.h"

namespace jrx::cpu::JRX_ISA {
namespace {

using conv::Form;

template <class T, class From, class To>
constexpr conv::Copier kCopier = {&copy_straight<T, From, To>, &copy_transposed<T, From, To>,
                                  sizeof(From), sizeof(To)};

template <template <class, int> class Lanes, class T, int kMost>
conv::Multiply with_vectors(int64_t vectors) {
  if constexpr (kMost > 1) {
    if (vectors < kMost) return with_vectors<Lanes, T, kMost - 1>(vectors);
  }
  return vectors == kMost ? &multiply<Lanes<T, kMost>> : nullptr;
}

template <class T, int kSources, int kColumns>
conv::Multiply segmented(int64_t vectors, bool for_weights) {
  if constexpr (kSources < kSums<T>) {
    if (vectors == kColumns) {
      return for_weights ? &multiply<SegmentedWeights<T, kSources, kColumns>>
                         : &multiply<Segmented<T, kSources, kColumns>>;
    }
  }
  return nullptr;
}

template <class T>
conv::Multiply product_for(Form form, int64_t vectors, bool for_weights) {
  switch (form) {
    case Form::kWide:
      return with_vectors<Wide, T, kStripVectors>(vectors);
    case Form::kThin:  // whose columns end up in one vector
      return with_vectors<Thin, T, (kStripVectors < kSums<T> ? kStripVectors : kSums<T>)>(vectors);
    case Form::kGrouped:
      return vectors == 1 ? &multiply<Grouped<T>> : nullptr;
    case Form::kDepthwise:
      return with_vectors<Depthwise, T, (kVectorBytes < conv::kLineBytes ? 2 : 1)>(vectors);
    case Form::kPairs:
      return vectors == 1 ? segmented<T, 2, 1>(vectors, for_weights)
                          : segmented<T, 2, 2>(vectors, for_weights);
    case Form::kQuads:
      return segmented<T, 4, 4>(vectors, for_weights);
  }
  return nullptr;
}

}  // namespace

conv::Microkernels microkernels_for(const ConvProblem& problem) {
  return visit_floats(problem.dtype, [&](auto stored, auto accumulator) {
    using S = typename decltype(stored)::Type;
    using T = typename decltype(accumulator)::Type;
    const conv::Copier store =
        problem.result_bytes == sizeof(T) ? kCopier<T, T, T> : kCopier<T, T, S>;
    return conv::Microkernels{sizeof(T),       kSums<T>,         kStripVectors,
                              &product_for<T>, kCopier<T, S, T>, store};
  });
}

void run(const ConvProblem& problem, const Pool& pool) {
  conv::run_with(microkernels_for(problem), problem, pool);
}

}  // namespace jrx::cpu::JRX_ISA
