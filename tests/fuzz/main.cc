#include <cinttypes>

#include "plan/divider.h"
#include "targets.h"

namespace fuzz {
namespace {

void fuzz_divider(Input& input) {
  const int divisor = input.between(1, jrx::Divider::kMax >> input.between(0, 30));
  const int dividend = jrx::Divider::kMax - input.between(0, jrx::Divider::kMax);
  const jrx::Division division = jrx::Divider(divisor).divide(dividend);
  REQUIRE(division.quotient == dividend / divisor && division.remainder == dividend % divisor);
}

void print_tallies() {
  const auto print = [](const char* name, const Tally& tally) {
    std::printf("%s: %" PRId64 " drawn, %" PRId64 " accepted, %" PRId64 " computed\n", name,
                tally.drawn, tally.accepted, tally.computed);
  };
  print("det", dets);
  print("solve", solves);
  print("sum", sums);
  print("conv", convolutions);
}

}  // namespace
}  // namespace fuzz

extern "C" int LLVMFuzzerInitialize(int*, char***) { return std::atexit(fuzz::print_tallies); }

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace fuzz;
  Input input(data, size);
  input.one_of({fuzz_conv, fuzz_conv, fuzz_sum, fuzz_det, fuzz_interleaved_det, fuzz_lu,
                fuzz_cholesky, fuzz_solve, fuzz_substitute, fuzz_divider})(input);
  return 0;
}
