#include "plan/census.h"

#include <atomic>
#include <iterator>

namespace jrx {
namespace {

constexpr const char* kNames[] = {"det_formula",  "det_registers", "det_lanes",    "det_blocked",
                                  "det_complete", "det_rows",      "det_lds",      "sum",
                                  "conv_wide",    "conv_thin",     "conv_grouped", "conv_depthwise",
                                  "conv_direct",  "conv_tiled"};
constexpr int kKernels = static_cast<int>(Kernel::kCount);
static_assert(std::size(kNames) == kKernels);

std::atomic<int64_t> calls[kKernels];

}  // namespace

void count_call(Kernel kernel) {
  calls[static_cast<int>(kernel)].fetch_add(1, std::memory_order_relaxed);
}

std::map<std::string, int64_t> kernel_calls() {
  std::map<std::string, int64_t> counts;
  for (int i = 0; i < kKernels; ++i) counts[kNames[i]] = calls[i].load(std::memory_order_relaxed);
  return counts;
}

}  // namespace jrx
