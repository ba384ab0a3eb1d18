// The geometry of a random convolution, worked out apart from plan/conv.cc.
#pragma once

#include <string>
#include <vector>

#include "plan/conv.h"
#include "random.h"

namespace jrx::differential {

// A number for each role: the coarse array, the fine array and the weights.
struct ByRole {
  int64_t numbers[3];

  int64_t& operator[](Role role) { return numbers[static_cast<int>(role)]; }
  int64_t operator[](Role role) const { return numbers[static_cast<int>(role)]; }
};

// One of each channel, which all terms of a sum over space have in common.
struct Channels {
  int64_t instance, group, coarse, fine;
};

class ConvGeometry {
 public:
  // The work counts terms and elements.
  ConvGeometry(Random& random, double least_work, double most_work);

  // Without types and buffers.
  const ConvProblem& problem() const { return problem_; }
  std::string description() const;

  int64_t elements(Role role) const;
  int64_t terms_per_result() const;

  // Where these channels start in each array.
  ByRole origin(const Channels& channels) const;
  // The offset from there to each element of the channels in one array.
  std::vector<int64_t> offsets(Role role) const;
  // The offsets from there to the three elements of each term.
  std::vector<ByRole> joins() const;

 private:
  int64_t pixels(Role role) const;
  int64_t offset(Role role, int64_t sample, int64_t pixel) const;
  double work() const;

  ConvProblem problem_;
};

}  // namespace jrx::differential
