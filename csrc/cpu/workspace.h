#pragma once

#include <cstddef>

namespace jrx::cpu {

// Uninitialised memory for each worker of a call, aligned to cache lines. Throws std::bad_alloc.
class Workspace {
 public:
  Workspace(int workers, size_t bytes_each);
  ~Workspace();
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;

  void* of(int worker) const { return static_cast<char*>(memory_) + worker * stride_; }

 private:
  // An aligned allocation takes longer than factoring a small matrix.
  alignas(128) char inline_[8192];
  size_t stride_, bytes_;
  void* memory_;
};

}  // namespace jrx::cpu
