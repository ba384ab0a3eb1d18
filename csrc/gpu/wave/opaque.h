// Keeps AMD's compiler from holding values in its few scalar registers.
#pragma once

#include "gpu/vendor.h"

namespace jrx::gpu {

// For a kernel's only parameter. AMD's compiler loads all its members at the kernel's start, and
// holds them in scalar registers until their last use. Those read through this are loaded anew.
template <class Arguments>
JRX_DEVICE const Arguments& reloaded([[maybe_unused]] const Arguments& arguments) {
#ifdef __AMDGCN__
  auto segment = __builtin_amdgcn_kernarg_segment_ptr();
  asm volatile("" : "+s"(segment));
  return *(const Arguments*)segment;  // no named cast leaves an address space
#else
  return arguments;
#endif
}

}  // namespace jrx::gpu
