// A stack that code can be suspended on, with every switch announced to AddressSanitizer.
#pragma once

#include <boost/context/detail/fcontext.hpp>

#include <cstddef>
#include <cstdint>

#include "runtime/device.h"

namespace executor {

class Fiber {
 public:
  // Makes the next switch to this fiber call `body`, which must not return, on the given stack.
  // A fiber that is never started stands for the stack of its first caller.
  void start(int stack, void (*body)());

  // Suspends this fiber, which must be the running one, until another switches back to it.
  void switch_to(Fiber& next);

  // Forgets the frames of a fiber that will not be resumed.
  void abandon();

  static bool is_on_a_stack(uintptr_t address) { return address - stacks_ < kAllStackBytes; }

 private:
  static constexpr size_t kStackBytes = 256 << 10;
  static constexpr size_t kAllStackBytes = kStackBytes * kMaxThreads;

  static uintptr_t map_stacks();
  static void enter(boost::context::detail::transfer_t transfer);
  static void finish_switch(boost::context::detail::transfer_t transfer, void* fake_stack);

  static inline const uintptr_t stacks_ = map_stacks();

  boost::context::detail::fcontext_t context_ = nullptr;
  Fiber* next_ = nullptr;
  void (*body_)() = nullptr;
  const void* stack_bottom_ = nullptr;
  size_t stack_bytes_ = 0;
};

}  // namespace executor
