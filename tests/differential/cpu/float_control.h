// The control bits of a thread's floating-point unit, read apart from cpu/float_mode.h.
#pragma once

#include <cstdint>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace jrx::differential {

#if defined(__x86_64__)
constexpr uint64_t kFlushBits = 0x8040;
inline uint64_t float_control() { return _mm_getcsr() & ~_MM_EXCEPT_MASK; }
inline void set_float_control(uint64_t bits) { _mm_setcsr(bits); }
#elif defined(__aarch64__)
constexpr uint64_t kFlushBits = 1 << 24;
inline uint64_t float_control() {
  uint64_t bits;
  asm volatile("mrs %0, fpcr" : "=r"(bits));
  return bits;
}
inline void set_float_control(uint64_t bits) { asm volatile("msr fpcr, %0" ::"r"(bits)); }
#else
constexpr uint64_t kFlushBits = 0;
inline uint64_t float_control() { return 0; }
inline void set_float_control(uint64_t) {}
#endif

// Runs `body` with subnormal numbers flushed or kept. Returns whether it left the mode as it was.
template <class Body>
bool keeps_float_control(bool flush, const Body& body) {
  const uint64_t saved = float_control(), given = flush ? saved | kFlushBits : saved;
  set_float_control(given);
  body();
  const bool kept = float_control() == given;
  set_float_control(saved);
  return kept;
}

}  // namespace jrx::differential
