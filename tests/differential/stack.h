// Arrays with one item for each matrix of a batch.
#pragma once

#include <cstring>

#include "matrix.h"

namespace jrx::differential {

class Stack : public FloatArray {
 public:
  Stack(const Floats& format, int64_t batch, int elements, int parts)
      : FloatArray(format, batch * elements, parts), elements_(elements), parts_(parts) {}

  ExactComplex at(int64_t item, int element = 0) const {
    const int64_t index = (item * elements_ + element) * parts_;
    return {(*this)[index], parts_ == 2 ? (*this)[index + 1] : 0};
  }

  void put(int64_t item, int element, ExactComplex value) {
    const int64_t index = (item * elements_ + element) * parts_;
    set(index, value.real());
    if (parts_ == 2) set(index + 1, value.imag());
  }

  // Of a square matrix of order n.
  template <class Entry>
  void store(int64_t item, int n, const Entry& entry) {
    for (int at = 0; at < elements_; ++at) put(item, at, entry(at / n, at % n));
  }

  void copy(int64_t from, int64_t to) {
    std::memcpy(&bytes[to * item_bytes()], &bytes[from * item_bytes()], item_bytes());
  }

  // From [group, width, element] to [group, element, width].
  void interleave(int64_t width) {
    if (width == 1) return;
    const auto items = bytes;
    const size_t size = item_bytes() / elements_;
    for (size_t from = 0; from < items.size() / size; ++from) {
      const size_t item = from / elements_, element = from % elements_;
      const size_t to = (item / width * elements_ + element) * width + item % width;
      std::memcpy(&bytes[to * size], &items[from * size], size);
    }
  }

  // Any two NaNs are equal, and so are both zeros.
  bool are_equal(int64_t item, int64_t other) const {
    return are_equal_runs(item * elements_, other * elements_, elements_);
  }
  bool are_equal(int64_t item, int element, int64_t other, int other_element) const {
    return are_equal_runs(item * elements_ + element, other * elements_ + other_element, 1);
  }

 private:
  size_t item_bytes() const { return size_t(elements_) * parts_ * format().bytes; }

  bool are_equal_runs(int64_t start, int64_t other, int elements) const {
    const size_t size = parts_ * format().bytes;
    if (!std::memcmp(&bytes[start * size], &bytes[other * size], elements * size)) return true;
    for (int i = 0; i < elements * parts_; ++i) {
      const Exact own = (*this)[start * parts_ + i];
      if (!format().agrees(own, (*this)[other * parts_ + i], 0)) return false;
    }
    return true;
  }

  int elements_, parts_;
};

// An int32 for each row of a matrix.
class IndexStack : public Array {
 public:
  IndexStack(int64_t batch, int n) : Array(batch * n, sizeof(int32_t)), n_(n) {}

  std::vector<int32_t> at(int64_t item) const {
    std::vector<int32_t> indices(n_);
    std::memcpy(indices.data(), &bytes[item * item_bytes()], item_bytes());
    return indices;
  }

  void store(int64_t item, const std::vector<int32_t>& indices) {
    std::memcpy(&bytes[item * item_bytes()], indices.data(), item_bytes());
  }

 private:
  size_t item_bytes() const { return n_ * sizeof(int32_t); }

  int n_;
};

}  // namespace jrx::differential
