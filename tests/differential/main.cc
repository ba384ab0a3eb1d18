// Drives the kernels without Python, on random cases. See docs/hardening.md.
#include <algorithm>
#include <atomic>
#include <cstdio>
#include <mutex>
#include <thread>

#include "case.h"
#include "options.h"
#include "plan/census.h"

namespace jrx::differential {
namespace {

struct Family {
  const char* name;  // with which the names of its kernels begin
  void (*check)(Case&);
};

constexpr Family kFamilies[] = {{"det", check_det},
                                {"pf", check_pfaffian},
                                {"solve", check_solve},
                                {"sum", check_sum},
                                {"conv", check_conv}};

// Fewer cases may miss a kernel by chance.
constexpr int kCasesToReachAll = 200;

using Census = std::map<std::string, int64_t>;

Size draw_size(Random& random, int64_t large) {
  const bool is_medium = random.one_in(6), is_large = random.one_in(std::max<int64_t>(large, 1));
  return large && is_large ? Size::kLarge : is_medium ? Size::kMedium : Size::kTiny;
}

// The cases of one family on the selected target.
class Run {
 public:
  Run(const Family& family, const std::string& target, const Options& options)
      : family_(family), target_(target), options_(options), next_(options.first) {}

  int count_failures() {
    const Census before = kernel_calls(backend().processors);
    std::vector<std::thread> callers;
    for (int i = 1; i < options_.callers; ++i) callers.emplace_back([this] { take_cases(); });
    take_cases();
    for (std::thread& caller : callers) caller.join();
    report_census(before);
    for (const auto& [what, count] : skips_)
      std::printf("  skipped %ld: %s\n", count, what.c_str());
    return failures_;
  }

 private:
  void take_cases() {
    for (int64_t number; (number = next_++) - options_.first < options_.cases;) run_case(number);
  }

  void run_case(int64_t number) {
    const std::string name =
        text("--family %s --target %s --seed %ld --large %ld --cases 1 --first %ld", family_.name,
             target_.c_str(), options_.seed, options_.large, number);
    Random random(options_.seed, number);
    const Size size = draw_size(random, options_.large);
    Case trial(random, size, options_.verbose ? name : "");
    try {
      family_.check(trial);
    } catch (const Failure& failure) {
      std::printf("FAILED %s\n  %s\n  %s\n", name.c_str(), trial.description().c_str(),
                  failure.message.c_str());
      ++failures_;
    }
    const std::lock_guard lock(mutex_);
    for (const auto& [what, count] : trial.skips) skips_[what] += count;
  }

  void report_census(const Census& before) {
    std::string counts;
    for (const auto& [kernel, total] : kernel_calls(backend().processors)) {
      if (kernel.find(family_.name) != 0) continue;
      const int64_t calls = total - before.at(kernel);
      counts += text(" %s %ld", kernel.c_str(), calls);
      if (calls > 0 || options_.cases < kCasesToReachAll) continue;
      std::printf("FAILED to reach %s on %s\n", kernel.c_str(), target_.c_str());
      ++failures_;
    }
    std::printf("%s: %ld cases of %s; calls:%s\n", target_.c_str(), options_.cases, family_.name,
                counts.c_str());
  }

  const Family& family_;
  const std::string& target_;
  const Options& options_;
  std::atomic<int64_t> next_;
  std::atomic<int> failures_{0};
  std::mutex mutex_;
  Skips skips_;
};

bool passes(const std::string& target, const Options& options) {
  backend().select(target);
  int failures = 0;
  for (const Family& family : kFamilies) {
    if (!options.family.empty() && options.family != family.name) continue;
    failures += Run(family, target, options).count_failures();
  }
  std::printf("%s: %d failures\n", target.c_str(), failures);
  return failures == 0;
}

}  // namespace
}  // namespace jrx::differential

int main(int count, char** arguments) {
  using namespace jrx::differential;
  const std::optional<Options> options = parse_options(count, arguments);
  if (!options) return 2;
  std::setvbuf(stdout, nullptr, _IOLBF, 0);  // so that a crash loses no line
  bool passed = true;
  for (const std::string& target : backend().targets) {
    if (options->target.empty() || options->target == target) passed &= passes(target, *options);
  }
  return passed ? 0 : 1;
}
