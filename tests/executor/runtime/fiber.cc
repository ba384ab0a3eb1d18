#include "runtime/fiber.h"

#include <sanitizer/asan_interface.h>
#include <sys/mman.h>
#include <unistd.h>

#include <new>

namespace executor {

// The layer below boost::context::fiber, which cannot drop a fiber without unwinding it.
using boost::context::detail::jump_fcontext;
using boost::context::detail::make_fcontext;
using boost::context::detail::transfer_t;

uintptr_t Fiber::map_stacks() {
  void* stacks = mmap(nullptr, kAllStackBytes, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (stacks == MAP_FAILED) throw std::bad_alloc();
  for (size_t guard = 0; guard < kAllStackBytes; guard += kStackBytes) {
    mprotect(static_cast<char*>(stacks) + guard, getpagesize(), PROT_NONE);
  }
  return reinterpret_cast<uintptr_t>(stacks);
}

void Fiber::start(int stack, void (*body)()) {
  char* bottom = reinterpret_cast<char*>(stacks_) + stack * kStackBytes;
  body_ = body;
  stack_bottom_ = bottom;
  // Staggered, or the frames of a whole wave would compete for the same cache sets.
  stack_bytes_ = kStackBytes - stack % 64 * 1088;
  context_ = make_fcontext(bottom + stack_bytes_, stack_bytes_, &enter);
}

void Fiber::switch_to(Fiber& next) {
  void* fake_stack = nullptr;
  next_ = &next;
  __sanitizer_start_switch_fiber(&fake_stack, next.stack_bottom_, next.stack_bytes_);
  finish_switch(jump_fcontext(next.context_, this), fake_stack);
}

void Fiber::abandon() { __asan_unpoison_memory_region(stack_bottom_, stack_bytes_); }

void Fiber::enter(transfer_t transfer) {
  finish_switch(transfer, nullptr);
  static_cast<Fiber*>(transfer.data)->next_->body_();
}

void Fiber::finish_switch(transfer_t transfer, void* fake_stack) {
  Fiber& previous = *static_cast<Fiber*>(transfer.data);
  previous.context_ = transfer.fctx;
  __sanitizer_finish_switch_fiber(fake_stack, &previous.stack_bottom_, &previous.stack_bytes_);
}

}  // namespace executor
