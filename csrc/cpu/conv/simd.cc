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

template <class T, int... kLess>
conv::Microkernels products_for(std::integer_sequence<int, kLess...>) {
  constexpr int kMost = kSums<T>;  // columns in a thin strip
  return {sizeof(T),
          kSums<T>,
          sizeof...(kLess),
          {{&multiply<T, Form::kWide, kLess + 1>...},
           {&multiply<T, Form::kThin, (kLess < kMost ? kLess + 1 : kMost)>...},
           {&multiply<T, Form::kGrouped, 1>},
           {&multiply<T, Form::kDepthwise, 1>}},
          {},
          {}};
}

}  // namespace

conv::Microkernels microkernels_for(const ConvProblem& problem) {
  return visit_floats(problem.dtype, [&](auto stored, auto accumulator) {
    using S = typename decltype(stored)::Type;
    using T = typename decltype(accumulator)::Type;
    conv::Microkernels microkernels =
        products_for<T>(std::make_integer_sequence<int, kStripVectors>{});
    microkernels.load = kCopier<T, S, T>;
    microkernels.store = problem.result_bytes == sizeof(T) ? kCopier<T, T, T> : kCopier<T, T, S>;
    return microkernels;
  });
}

void run(const ConvProblem& problem, const Pool& pool) {
  conv::run_with(microkernels_for(problem), problem, pool);
}

}  // namespace jrx::cpu::JRX_ISA
