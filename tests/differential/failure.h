#pragma once

#include <cstdarg>
#include <cstdint>
#include <cstdio>
#include <map>
#include <string>

namespace jrx::differential {

// Thrown when a case goes wrong.
struct Failure {
  std::string message;
};

// How often each comparison was left out, by its name and the reason.
using Skips = std::map<std::string, int64_t>;

__attribute__((format(printf, 1, 2))) inline std::string text(const char* format, ...) {
  char line[512];
  va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(line, sizeof(line), format, arguments);
  va_end(arguments);
  return line;
}

}  // namespace jrx::differential
