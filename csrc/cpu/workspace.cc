// malloc returns large blocks to the system, and faulting their pages in again can take as long as
// a kernel. So one block of each size from 128 KiB to 16 MiB is kept for the next call.
#include "cpu/workspace.h"

#include <atomic>
#include <new>

#include "cpu/pages.h"

namespace jrx::cpu {
namespace {

constexpr size_t kLinePair = 128;  // which prefetchers fetch together
constexpr size_t kLeastKept = 128 << 10;
constexpr int kKeptSizes = 8;

// AddressSanitizer sees an overrun only of a block that is exactly as large as was asked.
#if defined(__SANITIZE_ADDRESS__)
constexpr bool kKeepsBlocks = false;
#elif defined(__has_feature)
constexpr bool kKeepsBlocks = !__has_feature(address_sanitizer);
#else
constexpr bool kKeepsBlocks = true;
#endif

std::atomic<void*> kept[kKeptSizes];

struct Block {
  size_t bytes;
  std::atomic<void*>* shelf;  // null if it is not kept

  std::align_val_t alignment() const {
    return std::align_val_t{bytes < kHugePage || !kKeepsBlocks ? kLinePair : kHugePage};
  }
};

Block block_for(size_t bytes) {
  for (int i = 0; kKeepsBlocks && bytes > kLeastKept / 2 && i < kKeptSizes; ++i) {
    if (bytes <= kLeastKept << i) return {kLeastKept << i, &kept[i]};
  }
  return {bytes, nullptr};
}

void* acquire(Block block) {
  if (block.bytes == 0) return nullptr;
  if (void* const memory = block.shelf ? block.shelf->exchange(nullptr) : nullptr) return memory;
  void* const memory = ::operator new(block.bytes, block.alignment());
  prefer_huge_pages(memory, block.bytes);
  return memory;
}

}  // namespace

Workspace::Workspace(int workers, size_t bytes_each)
    : stride_((bytes_each + kLinePair - 1) / kLinePair * kLinePair),
      bytes_(workers * stride_),
      memory_(kKeepsBlocks && bytes_ <= sizeof(inline_) ? inline_ : acquire(block_for(bytes_))) {}

Workspace::~Workspace() {
  if (memory_ == inline_) return;
  const Block block = block_for(bytes_);
  ::operator delete(block.shelf ? block.shelf->exchange(memory_) : memory_, block.alignment());
}

}  // namespace jrx::cpu
