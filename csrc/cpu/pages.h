#pragma once

#include <cstddef>
#include <cstdint>

#ifdef __linux__
#include <sys/mman.h>
#endif

namespace jrx::cpu {

constexpr size_t kHugePage = 2 << 20;

// A large array is usually fresh memory, and its page faults can take longer than the kernel. Huge
// pages need far fewer. This is only a hint, and NumPy gives the same for its large arrays.
inline void prefer_huge_pages([[maybe_unused]] void* array, [[maybe_unused]] size_t bytes) {
#ifdef MADV_HUGEPAGE
  const uintptr_t begin = (reinterpret_cast<uintptr_t>(array) + kHugePage - 1) & -kHugePage;
  const uintptr_t end = (reinterpret_cast<uintptr_t>(array) + bytes) & -kHugePage;
  if (begin < end) madvise(reinterpret_cast<void*>(begin), end - begin, MADV_HUGEPAGE);
#endif
}

}  // namespace jrx::cpu
