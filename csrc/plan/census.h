// Counts the calls that each kernel has served, so that a test can prove which one ran.
#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <string>

namespace jrx {

enum Processors { kCpu = 1, kGpu = 2, kCpuAndGpu = kCpu | kGpu };

struct KernelEntry {
  const char* name;
  Processors runs_on;
};

// `Kernel` is an operation's enum, which ends in kCount.
template <class Kernel>
inline std::atomic<int64_t> calls_served[static_cast<int>(Kernel::kCount)]{};

template <class Kernel>
__attribute__((always_inline)) inline void count_call(Kernel kernel) {
  calls_served<Kernel>[static_cast<int>(kernel)].fetch_add(1, std::memory_order_relaxed);
}

// Of every kernel that runs there.
std::map<std::string, int64_t> kernel_calls(Processors processors);

}  // namespace jrx
