#pragma once

#include <cmath>
#include <cstdint>
#include <initializer_list>

namespace jrx::differential {

// SplitMix64. Unlike <random>'s distributions, it draws the same with every standard library.
class Random {
 public:
  Random(uint64_t seed, uint64_t stream) : state_(seed) {
    state_ = bits() ^ stream;
    state_ = bits();
  }

  uint64_t bits() {
    uint64_t x = state_ += 0x9e3779b97f4a7c15;
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
    x = (x ^ x >> 27) * 0x94d049bb133111eb;
    return x ^ x >> 31;
  }

  // Both ends are included.
  int64_t between(int64_t low, int64_t high) { return low + bits() % (high - low + 1); }
  int64_t below(int64_t count) { return between(0, count - 1); }
  bool one_in(int64_t count) { return below(count) == 0; }

  double real(double low, double high) { return low + (high - low) * 0x1p-53 * (bits() >> 11); }

  // From 1 to `most`, with each octave about as likely as the next.
  int64_t size(double most) {
    return most < 2 ? 1 : static_cast<int64_t>(std::pow(std::floor(most) + 1, real(0, 1)));
  }

  template <class T>
  T one_of(std::initializer_list<T> choices) {
    return choices.begin()[below(choices.size())];
  }

 private:
  uint64_t state_;
};

}  // namespace jrx::differential
