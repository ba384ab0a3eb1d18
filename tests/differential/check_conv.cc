// Convolutions of random geometry against their definition.
#include <cstring>
#include <utility>

#include "case.h"
#include "conv_geometry.h"
#include "terms.h"

namespace jrx::differential {
namespace {

struct Operand {
  Role role;
  FloatArray values;
};

template <class Visit>
void for_all_channels(const ConvProblem& problem, const Visit& visit) {
  Channels at;
  for (at.instance = 0; at.instance < problem.instances; ++at.instance) {
    for (at.group = 0; at.group < problem.groups; ++at.group) {
      for (at.coarse = 0; at.coarse < problem.coarse.channels; ++at.coarse) {
        for (at.fine = 0; at.fine < problem.fine.channels; ++at.fine) visit(at);
      }
    }
  }
}

// In double, which holds every operand and is quick to load.
std::vector<double> decoded(const FloatArray& array) {
  std::vector<double> values(array.size());
  for (size_t i = 0; i < values.size(); ++i) values[i] = array[i];
  return values;
}

std::vector<Total> totals_of(const ConvGeometry& geometry, const Operand& first,
                             const Operand& second) {
  const Role role = geometry.problem().result_role;
  const std::vector<ByRole> joins = geometry.joins();
  const std::vector<double> left = decoded(first.values), right = decoded(second.values);
  std::vector<Total> totals(geometry.elements(role));
  for_all_channels(geometry.problem(), [&](const Channels& channels) {
    const ByRole origin = geometry.origin(channels);
    for (const ByRole& join : joins) {
      const auto index = [&](Role of) { return origin[of] + join[of]; };
      totals[index(role)].add(Exact{left[index(first.role)]} * right[index(second.role)]);
    }
  });
  return totals;
}

// Makes one element infinite or NaN. Returns the results that it may turn into NaN by meeting the
// zeros of the padding, as docs/accuracy.md allows.
std::vector<int64_t> plant_special(const ConvGeometry& geometry, Operand& operand, Random& random) {
  const ConvProblem& problem = geometry.problem();
  const Channels chosen{random.below(problem.instances), random.below(problem.groups),
                        random.below(problem.coarse.channels), random.below(problem.fine.channels)};
  const std::vector<int64_t> places = geometry.offsets(operand.role);
  const int64_t origin = geometry.origin(chosen)[operand.role];
  const int64_t index = origin + places[random.below(places.size())];
  operand.values.set(index, Terms::draw_special(random));

  std::vector<int64_t> exposed;
  if (operand.role != Role::kWeights && problem.result_role != Role::kWeights) return exposed;
  const std::vector<int64_t> offsets = geometry.offsets(problem.result_role);
  for_all_channels(problem, [&](const Channels& channels) {
    const ByRole other = geometry.origin(channels);
    if (other[operand.role] != origin) return;
    for (int64_t offset : offsets) exposed.push_back(other[problem.result_role] + offset);
  });
  return exposed;
}

// Leaves ten bits of fraction, so that rounding to TF32 loses nothing more.
void truncate_to_tf32(FloatArray& array) {
  for (int64_t i = 0, size = array.size(); i < size; ++i) {
    const float value = static_cast<float>(array[i]);
    uint32_t bits;
    std::memcpy(&bits, &value, sizeof bits);
    bits &= ~0x1fffu;
    float truncated;
    std::memcpy(&truncated, &bits, sizeof bits);
    array.set(i, truncated);
  }
}

}  // namespace

void check_conv(Case& trial) {
  Random& random = trial.random;
  const double most_work = trial.most_work(2e4, 2e5, 1e7);
  const ConvGeometry geometry(random, trial.most(0, 0.1, 0.2) * most_work, most_work);
  const Terms terms(random, geometry.terms_per_result());
  ConvProblem problem = geometry.problem();
  trial.describe(terms.description() + ", " + geometry.description());

  const auto operand = [&](int step) {
    const Role role = Role((int(problem.result_role) + step) % 3);
    return Operand{role, FloatArray(terms.operand_format(), geometry.elements(role))};
  };
  Operand first = operand(1), second = operand(2);
  if (random.one_in(2)) std::swap(first, second);
  terms.fill(first.values, random);
  terms.fill_factors(second.values, random);
  problem.allows_tf32 = terms.dtype() == Dtype::kF32 && random.one_in(3);
  if (problem.allows_tf32) {
    truncate_to_tf32(first.values);
    truncate_to_tf32(second.values);
  }
  std::vector<int64_t> exposed;
  if (terms.wants_specials()) exposed = plant_special(geometry, first, random);

  FloatArray result(terms.result_format(), geometry.elements(problem.result_role));
  problem.dtype = terms.dtype();
  problem.result_bytes = result.format().bytes;
  problem.operands[int(first.role)] = trial.device->operand(first.values);
  problem.operands[int(second.role)] = trial.device->operand(second.values);
  problem.result = trial.device->result(result);
  trial.device->run(problem);

  std::vector<Total> totals = totals_of(geometry, first, second);
  for (int64_t index : exposed) {
    if (std::isnan(result[index])) totals[index].value = NAN;
  }
  for (size_t i = 0; i < totals.size(); ++i) terms.check(result, i, totals[i]);
}

}  // namespace jrx::differential
