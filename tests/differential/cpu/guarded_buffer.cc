#include "guarded_buffer.h"

#include <sys/mman.h>

#include <algorithm>
#include <new>
#include <vector>

#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, bytes)
#define ASAN_UNPOISON_MEMORY_REGION(address, bytes)
#endif

namespace jrx::differential {
namespace {

constexpr size_t kArenaBytes = 64 << 20, kGuardBytes = 1 << 20, kMarginBytes = 1024;
constexpr int kMostGap = 128;
constexpr unsigned char kPattern = 0xfe;  // a huge number, in most formats

// Mapping memory would take longer than a tiny case, so each thread keeps its arenas.
thread_local std::vector<unsigned char*> spare_arenas;

unsigned char* take_arena(size_t bytes) {
  if (bytes > kArenaBytes - kMostGap) throw std::bad_alloc();
  if (!spare_arenas.empty()) {
    unsigned char* const arena = spare_arenas.back();
    spare_arenas.pop_back();
    return arena;
  }
  void* const mapping =
      mmap(nullptr, kArenaBytes + 2 * kGuardBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) throw std::bad_alloc();
  unsigned char* const arena = static_cast<unsigned char*>(mapping) + kGuardBytes;
  if (mprotect(arena, kArenaBytes, PROT_READ | PROT_WRITE) != 0) throw std::bad_alloc();
  return arena;
}

}  // namespace

template <class Visit>
void GuardedBuffer::for_margins(const Visit& visit) const {
  unsigned char* const end = data_ + bytes_;
  const size_t before = std::min<size_t>(data_ - arena_, kMarginBytes);
  visit(data_ - before, before);
  visit(end, std::min<size_t>(arena_ + kArenaBytes - end, kMarginBytes));
}

GuardedBuffer::GuardedBuffer(size_t bytes, int alignment, Random& random)
    : arena_(take_arena(bytes)), bytes_(bytes) {
  const size_t gap = random.one_in(2) ? 0 : alignment * random.below(kMostGap / alignment);
  data_ = arena_ + (random.one_in(3) ? gap : kArenaBytes - gap - bytes);
  for_margins([](unsigned char* margin, size_t size) {
    std::fill_n(margin, size, kPattern);
    ASAN_POISON_MEMORY_REGION(margin, size);
  });
}

GuardedBuffer::~GuardedBuffer() {
  for_margins([]([[maybe_unused]] unsigned char* margin, [[maybe_unused]] size_t size) {
    ASAN_UNPOISON_MEMORY_REGION(margin, size);
  });
  spare_arenas.push_back(arena_);
}

bool GuardedBuffer::margins_are_intact() const {
  bool intact = true;
  for_margins([&](unsigned char* margin, size_t size) {
    ASAN_UNPOISON_MEMORY_REGION(margin, size);
    intact &= size_t(std::count(margin, margin + size, kPattern)) == size;
  });
  return intact;
}

}  // namespace jrx::differential
