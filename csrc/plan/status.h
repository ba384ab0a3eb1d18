#pragma once

#include <string>
#include <utility>

namespace jrx {

// An error as a value. Nothing under csrc throws into XLA or aborts.
struct [[nodiscard]] Status {
  enum Code { kOk, kInvalidArgument, kInternal };

  Code code = kOk;
  std::string message;

  bool ok() const { return code == kOk; }

  static Status invalid(std::string text) { return {kInvalidArgument, std::move(text)}; }
  static Status internal(std::string text) { return {kInternal, std::move(text)}; }
};

}  // namespace jrx
