#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace jrx::differential {

struct Options {
  std::string family, target;  // all of them, if empty
  int64_t cases = 1000, first = 0, seed = 0;
  int64_t large = 64;
  int64_t callers = 1;
  bool verbose = false;
};

// Prints the usage and returns nothing if an argument is wrong.
std::optional<Options> parse_options(int count, char** arguments);

}  // namespace jrx::differential
