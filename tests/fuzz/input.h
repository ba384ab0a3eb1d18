// Turns the fuzzer's bytes into the numbers of a call: mostly a valid one, often an extreme one.
#pragma once

#include <fuzzer/FuzzedDataProvider.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <initializer_list>
#include <vector>

#define REQUIRE(condition)                                                      \
  do {                                                                          \
    if (condition) break;                                                       \
    std::fprintf(stderr, "%s:%d: false: %s\n", __FILE__, __LINE__, #condition); \
    std::abort();                                                               \
  } while (false)

namespace fuzz {

using Numbers = std::vector<int64_t>;
// No sum or product of two sizes overflows this.
using Wide = __int128;

class Input {
 public:
  Input(const uint8_t* data, size_t size) : bytes_(data, size) {}

  // Gives `low` once the bytes have run out.
  int64_t between(int64_t low, int64_t high) { return bytes_.ConsumeIntegralInRange(low, high); }
  bool one_in(int n) { return between(1, n) == n; }

  template <class T>
  T one_of(std::initializer_list<T> choices) {
    return choices.begin()[between(0, choices.size() - 1)];
  }

  // At least one.
  int64_t size() {
    const int64_t kind = between(0, 15);
    if (kind < 5) return 1;
    if (kind < 11) return between(2, 5);
    if (kind < 13) return between(6, 70);
    if (kind < 14) return between(71, 5000);
    return (int64_t{4} << between(0, 60)) + between(-2, 2);
  }

  int64_t any_number() {
    return one_in(8) ? one_of<int64_t>({0, INT64_MIN, INT64_MAX}) : one_in(2) ? -size() : size();
  }

  // Whether to damage the call here. One that has not been spoiled is valid, if its sizes fit.
  bool spoils() {
    const bool now = one_in(128);
    is_spoiled_ |= now;
    return now;
  }
  bool is_spoiled() const { return is_spoiled_; }

  void maybe_spoil(int64_t& number) {
    if (spoils()) number = any_number();
  }

  void maybe_spoil(Numbers& numbers) {
    if (!spoils()) return;
    const auto place = numbers.begin() + between(0, numbers.size());
    if (place == numbers.end() || one_in(4)) return void(numbers.insert(place, any_number()));
    one_in(4) ? void(numbers.erase(place)) : void(*place = any_number());
  }

 private:
  FuzzedDataProvider bytes_;
  bool is_spoiled_ = false;
};

}  // namespace fuzz
