// What the ways of collapsing a line share.
#pragma once

#include "cpu/accumulators.h"
#include "cpu/shuffle.h"

namespace jrx::cpu::JRX_ISA {

// The floating-point type that shuffles for A.
template <class A>
using Shuffled = std::conditional_t<sizeof(A) == 4, float, double>;

template <class A>
JRX_INLINE Sums<A> as_sums(Vec<Shuffled<A>> v) {
  return reinterpret_cast<Sums<A>>(v.raw);
}

template <class A>
JRX_INLINE Vec<Shuffled<A>> as_vec(Sums<A> v) {
  return reinterpret_cast<typename Vec<Shuffled<A>>::Raw>(v);
}

// Memory that will be read next, fetched at the pace at which a line is used up.
struct Lookahead {
  const void* first;
  int element_bytes;

  JRX_INLINE void fetch(int begin, int count) const {
    const char* at = static_cast<const char*>(first) + begin * element_bytes;
    const char* const end = at + count * element_bytes;
    do __builtin_prefetch(at);
    while (count > 1 && (at += 64) < end);
  }
};

// The sum of load(0) to load(count - 1), in chains that stay short and overlap in time.
template <class Load>
JRX_INLINE auto sum_vectors(int count, const Load& load) {
  decltype(load(0)) total{};
  total = -total;  // adding -0 changes nothing, so the compiler may drop it
  int i = 0;
  for (; i + 8 <= count; i += 8) {
    total += ((load(i) + load(i + 1)) + (load(i + 2) + load(i + 3))) +
             ((load(i + 4) + load(i + 5)) + (load(i + 6) + load(i + 7)));
  }
  if (count & 4) total += (load(i) + load(i + 1)) + (load(i + 2) + load(i + 3));
  if (count & 2) total += load(i + (count & 4)) + load(i + (count & 4) + 1);
  return count & 1 ? total + load(count - 1) : total;
}

// Calls body(count), with a constant where the loop over so few terms would cost more than they do.
template <class Body>
JRX_INLINE void with_count(int count, const Body& body) {
  if (count == 2) return body(std::integral_constant<int, 2>{});
  if (count == 3) return body(std::integral_constant<int, 3>{});
  if (count == 4) return body(std::integral_constant<int, 4>{});
  body(count);
}

}  // namespace jrx::cpu::JRX_ISA
