// What the cases run on. A program links either cpu/ or executor/.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "array.h"
#include "plan/operations.h"
#include "random.h"

namespace jrx::differential {

// The memory and the settings of one call.
class Device {
 public:
  virtual ~Device() = default;

  virtual std::string settings() const = 0;

  // Each returns a buffer of the array's exact size, which may have only the array's alignment.
  virtual const void* operand(const Array& array) = 0;
  virtual void* result(Array& array) = 0;

  // Each fills the arrays given to `result`, and throws a Failure if the kernel misbehaves.
  virtual void run(DetProblem problem) = 0;
  virtual void run(PfaffianProblem problem) = 0;
  virtual void run(SolveProblem problem) = 0;
  virtual void run(SumProblem problem) = 0;
  virtual void run(ConvProblem problem) = 0;
};

struct Backend {
  std::vector<std::string> targets;  // instruction sets, or widths of wave
  Processors processors;             // all of whose kernels must be reached
  bool flushes_subnormals;
  double large_share;  // of the work in a large case on a CPU

  void (*select)(const std::string& target);
  std::unique_ptr<Device> (*draw_device)(Random& random);
};

const Backend& backend();

}  // namespace jrx::differential
