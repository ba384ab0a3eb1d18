// Decodes and plans convolutions of any size, and computes the small ones.
#include <algorithm>
#include <array>
#include <utility>

#include "arrays.h"
#include "cpu/conv/run.h"
#include "cpu/conv/schedule.h"
#include "cpu/dispatch.h"
#include "devices.h"
#include "ffi/conv.h"
#include "gpu/launch.h"
#include "targets.h"

namespace jrx::cpu::JRX_ISA {
conv::Microkernels microkernels_for(const ConvProblem& problem);
}

namespace fuzz {
namespace {

using namespace jrx;

enum { kCoarse, kFine, kWeights };

constexpr Wide kReach = Wide{1} << 59;  // as the manual states it

// A CPU's tables have an entry for each weight, and it may multiply each with each element.
constexpr double kMaxScheduledWeights = 1 << 12, kMaxProducts = 1 << 17;

int64_t saturated(Wide number) { return std::clamp<Wide>(number, 1, INT64_MAX); }

// Where a tap takes a coarse element.
Wide fine_index(const ConvAxis& a, int64_t coarse, int64_t tap) {
  return Wide{coarse} * a.stride + Wide{tap} * a.dilation - a.padding;
}

ConvAxis any_axis(Input& input) {
  ConvAxis a{input.size(), 1, input.size(), input.size(), input.size(), 0};
  const auto about_the_limit = [&](int64_t count) {
    return saturated(kReach / count + input.between(-1, 1));
  };
  if (input.one_in(8)) a.stride = about_the_limit(a.coarse);
  if (input.one_in(8)) a.dilation = about_the_limit(a.taps);
  // Huge strides matter most where some tap still lands.
  if (input.one_in(4))
    a.dilation = saturated(Wide{a.stride} * input.between(1, 3) + input.between(-1, 1));
  const Wide landing = fine_index(a, input.between(0, a.coarse - 1), input.between(0, a.taps - 1));
  a.padding = input.one_in(4) ? input.any_number() : saturated(landing + 3) - input.between(1, 5);
  if (input.one_in(16)) a.padding = about_the_limit(1) * input.one_of({1, -1});
  a.fine = input.one_in(2) ? input.size() : saturated(fine_index(a, a.coarse - 1, a.taps - 1) + 1);
  return a;
}

bool is_within_reach(const ConvAxis& a) {
  const Wide padding = a.padding;
  return std::max({Wide{a.coarse} * a.stride, Wide{a.taps} * a.dilation, padding, -padding}) <=
         kReach;
}

// A call in the terms of its arrays' axes, which is all that the definition needs.
struct Layer {
  explicit Layer(Input& input) : leading(input.one_of({0, 0, 0, 1, 2})), axes(input.between(1, 3)) {
    for (int64_t& size : leading) size = input.size();
    for (ConvAxis& axis : axes) axis = any_axis(input);
    batch = input.size();
    groups = input.size();
    for (int role : {kCoarse, kFine}) {
      channels[role] = input.size();
      channels_first[role] = input.one_in(2);
    }
    const int64_t last = axes.size() + 1;
    weight_axes = input.one_of<std::array<int64_t, 2>>({{0, 1}, {0, last}, {last - 1, last}});
    if (input.one_in(2)) std::swap(weight_axes[kCoarse], weight_axes[kFine]);
    has_all_groups = input.between(kCoarse, kFine);
    flipped = input.one_in(2);
  }

  Numbers each(int64_t ConvAxis::* field) const {
    Numbers numbers;
    for (const ConvAxis& axis : axes) numbers.push_back(axis.*field);
    return numbers;
  }

  // These two order sizes or coordinates as an array does, without its leading axes.
  Numbers of_activations(int role, int64_t sample, int64_t channel, Numbers space) const {
    space.insert(channels_first[role] ? space.begin() : space.end(), channel);
    space.insert(space.begin(), sample);
    return space;
  }
  Numbers of_weights(std::array<int64_t, 2> channel, Numbers taps) const {
    const int low = weight_axes[kCoarse] < weight_axes[kFine] ? kCoarse : kFine;
    for (int role : {low, 1 - low}) taps.insert(taps.begin() + weight_axes[role], channel[role]);
    return taps;
  }

  Numbers own_shape(int role) const {
    const auto all = [&](int side) { return saturated(Wide{groups} * channels[side]); };
    if (role == kCoarse) return of_activations(role, batch, all(role), each(&ConvAxis::coarse));
    if (role == kFine) return of_activations(role, batch, all(role), each(&ConvAxis::fine));
    std::array<int64_t, 2> sizes = channels;
    sizes[has_all_groups] = all(has_all_groups);
    return of_weights(sizes, each(&ConvAxis::taps));
  }

  Numbers leading;
  std::vector<ConvAxis> axes;
  int64_t batch, groups;
  std::array<int64_t, 2> channels, weight_axes;
  std::array<bool, 2> channels_first;
  int has_all_groups;  // the role whose axis of the weights does
  bool flipped;
};

// Calls visit(index) for every index into an array of this shape.
template <class Visit>
void for_each_index(const Numbers& shape, const Visit& visit) {
  for (Numbers index(shape.size());;) {
    visit(index);
    size_t axis = shape.size();
    while (axis > 0 && ++index[axis - 1] == shape[axis - 1]) index[--axis] = 0;
    if (axis == 0) return;
  }
}

int64_t offset_in(const Numbers& shape, const Numbers& index, int64_t instance) {
  int64_t offset = instance;
  for (size_t axis = 0; axis < shape.size(); ++axis) offset = offset * shape[axis] + index[axis];
  return offset;
}

using Offsets = std::array<int64_t, 3>;  // by role

// The elements that meet, for the first instance, sample and channels.
std::vector<Offsets> meetings_in_space(const Layer& layer, const std::array<Numbers, 3>& shapes) {
  std::vector<Offsets> meetings{{}};
  for (size_t axis = 0; axis < layer.axes.size(); ++axis) {
    Numbers unit(layer.axes.size());
    unit[axis] = 1;
    const Offsets steps{offset_in(shapes[kCoarse], layer.of_activations(kCoarse, 0, 0, unit), 0),
                        offset_in(shapes[kFine], layer.of_activations(kFine, 0, 0, unit), 0),
                        offset_in(shapes[kWeights], layer.of_weights({0, 0}, unit), 0)};
    const ConvAxis& a = layer.axes[axis];
    const std::vector<Offsets> before = std::exchange(meetings, {});
    for (int64_t pair = 0; pair < a.coarse * a.taps; ++pair) {
      const int64_t coarse = pair / a.taps, tap = pair % a.taps;
      const Wide fine = fine_index(a, coarse, tap);
      if (fine < 0 || fine >= a.fine) continue;
      const Offsets moves{coarse, static_cast<int64_t>(fine),
                          layer.flipped ? a.taps - 1 - tap : tap};
      for (Offsets meeting : before) {
        for (int role : {kCoarse, kFine, kWeights}) meeting[role] += moves[role] * steps[role];
        meetings.push_back(meeting);
      }
    }
  }
  return meetings;
}

// Adds every product of two of the arrays to the one that is the result.
void add_by_definition(const Layer& layer, int64_t instances, int result,
                       std::array<std::vector<int>, 3>& values) {
  const std::array shapes{layer.own_shape(kCoarse), layer.own_shape(kFine),
                          layer.own_shape(kWeights)};
  const std::vector<Offsets> meetings = meetings_in_space(layer, shapes);
  const Numbers corner(layer.axes.size());
  const Numbers slabs{instances, layer.batch, layer.groups, layer.channels[0], layer.channels[1]};
  for_each_index(slabs, [&](const Numbers& slab) {
    const int64_t instance = slab[0], sample = slab[1], group = slab[2];
    std::array channel{slab[3], slab[4]};
    Offsets first;
    for (int role : {kCoarse, kFine}) {
      const int64_t of_all = group * layer.channels[role] + channel[role];
      const Numbers index = layer.of_activations(role, sample, of_all, corner);
      first[role] = offset_in(shapes[role], index, instance);
      if (role == layer.has_all_groups) channel[role] = of_all;
    }
    first[kWeights] = offset_in(shapes[kWeights], layer.of_weights(channel, corner), instance);
    for (const Offsets& meeting : meetings) {
      const auto at = [&](int role) -> int& { return values[role][first[role] + meeting[role]]; };
      at(result) += at((result + 1) % 3) * at((result + 2) % 3);
    }
  });
}

// Any term that a phase lists is one of the definition.
void check_phase(Input& input, const ConvAxis& given, const GatherAxis& axis, Role target) {
  const Phase phase = axis.phase(input.between(0, axis.phases() - 1));
  REQUIRE(phase.taps >= 1 && phase.positions >= 0 && phase.positions <= axis.positions());
  REQUIRE(phase.target >= 0 &&
          phase.target + phase.positions * axis.target_step >= axis.target_size);
  if (phase.positions == 0) return;
  const int64_t q = input.between(0, phase.positions - 1), j = input.between(0, phase.taps - 1);
  const int64_t to = q * axis.target_step + phase.target, tap = phase.first_tap + j * axis.tap_step;
  const int64_t from = q * axis.source_step + phase.source + j * axis.reach;
  REQUIRE(to < axis.target_size && tap < given.taps);
  if (from < 0 || from >= axis.source_size) return;
  REQUIRE(target == Role::kFine ? fine_index(given, from, tap) == to
                                : fine_index(given, to, tap) == from);
}

// What a CPU keeps besides the arrays is bounded by the weights, however far the strides reach.
void check_schedule(const ConvProblem& p, const cpu::conv::FoldedGather& gather,
                    const cpu::Pool& pool) {
  const auto microkernels = cpu::JRX_ISA::microkernels_for(p);
  const cpu::conv::Schedule schedule(p, gather, microkernels, p.result_role == Role::kWeights,
                                     pool);
  REQUIRE(schedule.workers >= 1 && schedule.workers <= pool.threads && schedule.parts >= 1);
  REQUIRE(schedule.scratch_bytes() <= static_cast<size_t>((5 << 20) + 512 * gather.weights_size()));
}

void check_plans(Input& input, const ConvProblem& p, const std::array<Array*, 3>& by_role) {
  for (const Role target : {Role::kCoarse, Role::kFine}) {
    const Gather gather = plan_gather(p, target);
    for (const GatherSide& side : {gather.source, gather.target}) {
      REQUIRE(p.instances * side.size == by_role[static_cast<int>(side.role)]->elements());
    }
    REQUIRE(p.instances * gather.weights_size() == by_role[kWeights]->elements());
    for (int i = 0; i < kConvAxes; ++i) check_phase(input, p.axes[i], gather.axes[i], target);
    if (gather.weights_size() <= kMaxScheduledWeights && p.result_role != gather.source.role) {
      check_schedule(p, {gather, {}}, any_pool(input));
      const auto folded = target == Role::kFine ? cpu::conv::folded(gather) : std::nullopt;
      if (folded) check_schedule(p, *folded, any_pool(input));
    }
  }
  REQUIRE(gpu::workspace_bytes(p) % p.instances == 0);
  launch_on_any_gpu(input, [&](const gpu::Limits& limits) { return enqueue(p, limits, nullptr); });
}

Status decode(Input& input, const Layer& layer, int result, const std::array<Array*, 3>& by_role,
              const Array& workspace, ConvProblem& problem) {
  const auto spoiled = [&](auto value) { return input.maybe_spoil(value), value; };
  const Numbers strides = spoiled(layer.each(&ConvAxis::stride));
  const Numbers dilations = spoiled(layer.each(&ConvAxis::dilation));
  const Numbers padding = spoiled(layer.each(&ConvAxis::padding));
  const char* const names[] = {"coarse", "fine", "weights", ""};
  return ConvTarget::decode_call(
      problem, by_role[result == kCoarse ? kFine : kCoarse]->buffer(),
      by_role[result == kWeights ? kFine : kWeights]->buffer(), by_role[result]->buffer(),
      workspace.buffer(),
      {names[input.spoils() ? 3 : result], strides, dilations, padding, spoiled(layer.groups),
       layer.flipped, layer.channels_first[kCoarse], layer.channels_first[kFine],
       spoiled(layer.weight_axes[kCoarse]), spoiled(layer.weight_axes[kFine]), input.one_in(2)});
}

}  // namespace

void fuzz_conv(Input& input) {
  ++convolutions.drawn;
  const int result = input.between(kCoarse, kWeights);
  const ffi::DataType type = input.one_of({ffi::F32, ffi::F64, ffi::F16, ffi::BF16});
  const ffi::DataType result_type = type != ffi::F64 && input.one_in(2) ? ffi::F32 : type;
  const Layer layer(input);

  Arrays arrays(input);
  std::array<Array*, 3> by_role;
  for (int role : {kCoarse, kFine, kWeights}) {
    Numbers shape = layer.own_shape(role);
    shape.insert(shape.begin(), layer.leading.begin(), layer.leading.end());
    by_role[role] =
        role == result ? &arrays.add_result(result_type, shape) : &arrays.add_operand(type, shape);
  }
  const Array& workspace = arrays.add_workspace();
  const bool is_backed = arrays.place();
  ConvProblem p;
  const Status status = decode(input, layer, result, by_role, workspace, p);
  if (!arrays.judge(status, std::ranges::all_of(layer.axes, is_within_reach))) return;
  ++convolutions.accepted;

  check_plans(input, p, by_role);
  const double longer = std::max(by_role[kCoarse]->elements(), by_role[kFine]->elements());
  if (!is_backed || longer * by_role[kWeights]->elements() > kMaxProducts) return;
  std::array<std::vector<int>, 3> values;
  for (int role : {kCoarse, kFine, kWeights}) {
    values[role] =
        role == result ? std::vector<int>(by_role[role]->elements()) : by_role[role]->fill(role);
  }
  cpu::run(p, any_pool(input));
  if (input.is_spoiled()) return;  // the call may be valid, but is not this layer
  add_by_definition(layer, p.instances, result, values);
  REQUIRE(by_role[result]->holds(values[result]));
  ++convolutions.computed;
}

}  // namespace fuzz
