#include "plan/census.h"

#include "plan/operations.h"

namespace jrx {

std::map<std::string, int64_t> kernel_calls(Processors processors) {
  std::map<std::string, int64_t> counts;
  const auto add = [&](const auto& entries, const auto& calls) {
    static_assert(sizeof(entries) / sizeof(*entries) == sizeof(calls) / sizeof(*calls));
    for (size_t i = 0; i < std::size(entries); ++i) {
      if (entries[i].runs_on & processors) counts[entries[i].name] = calls[i].load();
    }
  };
#define JRX_ADD(Name) add(k##Name##Kernels, calls_served<Name##Kernel>);
  JRX_FOR_EACH_OPERATION(JRX_ADD)
  return counts;
}

}  // namespace jrx
