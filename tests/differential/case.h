// One random call of a kernel, checked against an oracle.
#pragma once

#include <memory>
#include <string>

#include "backend.h"
#include "failure.h"
#include "random.h"

namespace jrx::differential {

// Only a large case has work for several threads.
enum class Size { kTiny, kMedium, kLarge };

class Case {
 public:
  // `announcement`, unless empty, is printed with the call before the kernel runs.
  Case(Random numbers, Size size, std::string announcement)
      : random(numbers),
        device(backend().draw_device(random)),
        size_(size),
        announcement_(std::move(announcement)) {}

  Random random;
  const std::unique_ptr<Device> device;
  Skips skips;

  // The limit that suits this case's size.
  double most(double tiny, double medium, double large) const {
    return size_ == Size::kTiny ? tiny : size_ == Size::kMedium ? medium : large;
  }
  double most_work(double tiny, double medium, double large) const {
    return most(tiny, medium, large * backend().large_share);
  }

  void describe(const std::string& call) {
    call_ = call;
    if (!announcement_.empty()) std::printf("%s: %s\n", announcement_.c_str(), call.c_str());
  }
  std::string description() const { return call_ + "; " + device->settings(); }

 private:
  Size size_;
  std::string announcement_, call_;
};

// Each throws a Failure if a result is wrong.
void check_det(Case& trial);
void check_pfaffian(Case& trial);
void check_solve(Case& trial);
void check_sum(Case& trial);
void check_conv(Case& trial);

}  // namespace jrx::differential
