// Products with the same rows, which take turns on a few rows at a time. So the phases of a tile
// find their source in the first-level cache, and fill the target in order.
#pragma once

#include <algorithm>

#include "cpu/conv/microkernels.h"

namespace jrx::cpu::conv {

class Turns {
 public:
  // Unless `waits`, each product runs as soon as it is added.
  explicit Turns(bool waits) : waits_(waits) {}

  void add(Multiply multiply, const Product& product) {
    if (!waits_) return multiply(product);
    if (count_ == kMaxProducts) run();
    waiting_[count_++] = {multiply, product};
  }

  // Each row meets the products in the order that they were added.
  void run() {
    if (count_ == 0) return;
    const Span<Offsets> all = waiting_[0].product.rows;
    const int64_t turn = count_ > 1 ? kRows : all.end - all.begin;
    for (Span<Offsets> rows{all.begin, all.begin}; rows.end != all.end;) {
      rows = {rows.end, rows.end + std::min<int64_t>(turn, all.end - rows.end)};
      for (int i = 0; i < count_; ++i) {
        waiting_[i].product.rows = rows;
        waiting_[i].multiply(waiting_[i].product);
      }
    }
    count_ = 0;
  }

 private:
  static constexpr int kMaxProducts = 16;
  static constexpr int kRows = 24;  // whole register tiles of 3, 4, 6 or 8 rows

  const bool waits_;
  int count_ = 0;
  struct {
    Multiply multiply;
    Product product;
  } waiting_[kMaxProducts];
};

}  // namespace jrx::cpu::conv
