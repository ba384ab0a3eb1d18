#include <atomic>

#include "cpu/dispatch.h"

namespace jrx::cpu {

// A build has either the one set that JRX_ISA names, or the three of x86-64.
// clang-format off
#ifdef JRX_ISA
namespace JRX_ISA { extern const InstructionSet kKernels; }
#else
namespace avx512 { extern const InstructionSet kKernels; }
namespace avx2 { extern const InstructionSet kKernels; }
namespace sse2 { extern const InstructionSet kKernels; }
#endif
// clang-format on

namespace {

std::vector<const InstructionSet*> usable() {
#ifdef JRX_ISA
  return {&JRX_ISA::kKernels};
#else
  std::vector<const InstructionSet*> sets;
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl")) {
    sets.push_back(&avx512::kKernels);
  }
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    sets.push_back(&avx2::kKernels);
  }
  sets.push_back(&sse2::kKernels);
  return sets;
#endif
}

std::atomic<const InstructionSet*>& active() {
  static std::atomic<const InstructionSet*> set{usable().front()};
  return set;
}

}  // namespace

std::vector<std::string> usable_instruction_sets() {
  std::vector<std::string> names;
  for (const InstructionSet* set : usable()) names.push_back(set->name);
  return names;
}

const InstructionSet& active_instruction_set() { return *active().load(); }

#define JRX_DEFINE_RUN(Name)                                 \
  void run(const Name##Problem& problem, const Pool& pool) { \
    active_instruction_set().run##Name(problem, pool);       \
  }
JRX_FOR_EACH_OPERATION(JRX_DEFINE_RUN)

Status use_instruction_set(const std::string& name) {
  std::string choices;
  for (const InstructionSet* set : usable()) {
    if (name == set->name) {
      active().store(set);
      return {};
    }
    choices += std::string(choices.empty() ? "" : ", ") + set->name;
  }
  return Status::invalid("this CPU has no instruction set '" + name + "'; use one of " + choices);
}

}  // namespace jrx::cpu
