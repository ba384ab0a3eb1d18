#pragma once

#include <cstddef>

#include "../random.h"

namespace jrx::differential {

// Memory that shows an overrun without a sanitizer. It starts or ends at a page that may not be
// touched, or lies at any aligned place near one, and its margins hold a pattern.
class GuardedBuffer {
 public:
  GuardedBuffer(size_t bytes, int alignment, Random& random);
  ~GuardedBuffer();
  GuardedBuffer(const GuardedBuffer&) = delete;
  GuardedBuffer& operator=(const GuardedBuffer&) = delete;

  unsigned char* data() const { return data_; }
  size_t size() const { return bytes_; }

  bool margins_are_intact() const;

 private:
  template <class Visit>
  void for_margins(const Visit& visit) const;

  unsigned char* const arena_;
  unsigned char* data_;
  const size_t bytes_;
};

}  // namespace jrx::differential
