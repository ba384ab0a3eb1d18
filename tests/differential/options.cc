#include "options.h"

#include <algorithm>
#include <charconv>
#include <cstdio>
#include <string_view>

#include "backend.h"

namespace jrx::differential {
namespace {

constexpr char kUsage[] = R"(usage: %s [options]
  --family NAME  only det, pf, solve, sum or conv
  --target NAME  only one of%s
  --cases N      so many for each family and target (1000)
  --first N      the number of the first case (0)
  --seed N       another set of cases (0)
  --large N      about one case in N is large; 0 for none (64)
  --callers N    threads that run cases at once (1)
  --verbose      describes each case before it runs
)";

bool read_number(std::string_view value, int64_t least, int64_t& number) {
  const auto [end, error] = std::from_chars(value.begin(), value.end(), number);
  return error == std::errc{} && end == value.end() && number >= least;
}

bool read_name(std::string_view value, const std::vector<std::string>& choices, std::string& name) {
  name = value;
  return std::count(choices.begin(), choices.end(), name);
}

bool read_option(std::string_view name, std::string_view value, Options& options) {
  if (name == "--family")
    return read_name(value, {"det", "pf", "solve", "sum", "conv"}, options.family);
  if (name == "--target") return read_name(value, backend().targets, options.target);
  if (name == "--cases") return read_number(value, 1, options.cases);
  if (name == "--first") return read_number(value, 0, options.first);
  if (name == "--seed") return read_number(value, 0, options.seed);
  if (name == "--large") return read_number(value, 0, options.large);
  if (name == "--callers") return read_number(value, 1, options.callers);
  return false;
}

}  // namespace

std::optional<Options> parse_options(int count, char** arguments) {
  Options options;
  for (int i = 1; i < count; ++i) {
    const char* const name = arguments[i];
    if (name == std::string_view("--verbose")) {
      options.verbose = true;
    } else if (++i == count || !read_option(name, arguments[i], options)) {
      std::string targets;
      for (const std::string& target : backend().targets) targets += " " + target;
      std::fprintf(stderr, "%s is unknown, or its value is missing or wrong\n", name);
      std::fprintf(stderr, kUsage, arguments[0], targets.c_str());
      return std::nullopt;
    }
  }
  return options;
}

}  // namespace jrx::differential
