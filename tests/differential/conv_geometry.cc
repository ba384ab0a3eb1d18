#include "conv_geometry.h"

#include <algorithm>

#include "failure.h"

namespace jrx::differential {
namespace {

constexpr Role kRoles[] = {Role::kCoarse, Role::kFine, Role::kWeights};

int64_t length(const ConvAxis& axis, Role role) {
  return role == Role::kCoarse ? axis.coarse : role == Role::kFine ? axis.fine : axis.taps;
}

// Short arrays whose taps lie far apart, up to the bound, with one term or so that lands inside.
ConvAxis draw_far_reaching_axis(Random& random) {
  ConvAxis axis{random.between(1, 4), random.between(1, 6), random.between(1, 3)};
  if (!random.one_in(3)) axis.stride = random.size(kMaxReach / 8);
  if (!random.one_in(3)) axis.dilation = random.size(kMaxReach / 8);
  axis.padding = random.below(axis.coarse) * axis.stride;
  axis.padding += random.below(axis.taps) * axis.dilation;
  axis.padding -= random.below(axis.fine);
  return axis;
}

void draw_ends(Random& random, ConvAxis& axis) {
  axis.padding = random.between(-2, axis.taps * axis.dilation);
  const int64_t reached = (axis.coarse - 1) * axis.stride + (axis.taps - 1) * axis.dilation + 1;
  const int64_t slack = random.one_in(8) ? 30 : 3;
  axis.fine = std::max<int64_t>(reached - axis.padding + random.between(-slack, slack), 1);
}

ConvAxis draw_axis(Random& random) {
  if (random.one_in(40)) return draw_far_reaching_axis(random);
  ConvAxis axis;
  axis.coarse =
      random.one_in(16) ? random.size(3000) : random.between(1, random.one_in(4) ? 70 : 6);
  axis.taps = random.between(1, random.one_in(12) ? 33 : 4);
  axis.stride = random.between(1, random.one_in(6) ? 20 : 3);
  axis.dilation = random.one_in(2) ? 1 : random.between(1, random.one_in(4) ? 30 : 3);
  draw_ends(random, axis);
  return axis;
}

void draw_axes(Random& random, ConvProblem& problem) {
  problem.axes[0].coarse = problem.axes[0].fine = random.size(random.one_in(8) ? 200 : 3);
  for (int left = random.between(1, 3), slot = kConvAxes; left > 0; --left) {
    const ConvAxis axis = draw_axis(random);
    // The decoder drops an axis that holds a single term.
    if (axis.coarse * axis.fine * axis.taps > 1 || axis.padding != 0) problem.axes[--slot] = axis;
  }
}

// Depthwise, in small groups, or dense with some or many channels, or with enough to fill a tile.
void draw_channels(Random& random, ConvProblem& problem) {
  constexpr int64_t kMost[] = {1, 6, 40, 600};
  const int kind = random.between(0, 5);
  const auto draw = [&]() -> int64_t {
    if (kind > 3) return 15 + random.size(150);
    if (kind > 1 && random.one_in(3)) return 2 << random.between(1, 6);
    return random.between(1, kMost[random.one_in(4) ? kind / 2 : kind]);
  };
  problem.groups = random.size(kind < 2 ? 150 : 3);
  problem.coarse.channels = draw();
  problem.fine.channels = draw();
}

// What the GPU's sliding and planar kernels take: small groups in one layout, with rows that fill a
// strip. With channels first, strides are short and nothing is dilated.
void draw_small_groups(Random& random, bool channels_first, ConvProblem& problem) {
  const bool depthwise = random.one_in(2);
  for (Activations* array : {&problem.coarse, &problem.fine}) {
    array->channels_first = channels_first;
    array->channels = depthwise ? 1 : channels_first ? random.size(8) : 4 * random.size(3);
  }
  problem.groups = depthwise && !channels_first ? 8 * random.size(3) : random.size(9);
  for (int i = 1; i < kConvAxes; ++i) {
    ConvAxis& axis = problem.axes[i];
    const bool is_row = i + 1 == kConvAxes;
    if (channels_first && i == 1) axis = {};
    if (!is_row && (!channels_first || axis.taps * axis.coarse == 1)) continue;
    axis.coarse = is_row ? 3 + random.size(random.one_in(8) ? 3000 : 60) : 1 + random.size(40);
    axis.taps = random.between(1, random.one_in(6) ? 15 : 5);
    axis.stride = random.between(1, channels_first ? 2 : 3);
    axis.dilation = channels_first || random.one_in(2) ? 1 : random.between(2, 4);
    draw_ends(random, axis);
  }
}

void draw_layouts(Random& random, ConvProblem& problem) {
  problem.flipped = random.one_in(2);
  const bool coarse_has_groups = random.one_in(2);
  const int64_t sizes[] = {problem.coarse.channels * (coarse_has_groups ? problem.groups : 1),
                           problem.fine.channels * (coarse_has_groups ? 1 : problem.groups),
                           problem.axes[1].taps * problem.axes[2].taps * problem.axes[3].taps};
  int64_t* const strides[] = {&problem.coarse.weight_stride, &problem.fine.weight_stride,
                              &problem.tap_stride};
  const int first = random.between(0, 2), step = random.between(1, 2);
  for (int64_t i = 0, stride = 1; i < 3; ++i) {
    *strides[(first + i * step) % 3] = stride;
    stride *= sizes[(first + i * step) % 3];
  }
  const Activations& grouped = coarse_has_groups ? problem.coarse : problem.fine;
  problem.group_stride = grouped.channels * grouped.weight_stride;
}

// Each join so far, continued along one more axis. They hold row-major indices.
std::vector<ByRole> extended(const std::vector<ByRole>& joins, const ConvAxis& axis) {
  std::vector<ByRole> longer;
  for (const ByRole& join : joins) {
    for (int64_t coarse = 0; coarse < axis.coarse; ++coarse) {
      for (int64_t tap = 0; tap < axis.taps; ++tap) {
        const int64_t fine = coarse * axis.stride + tap * axis.dilation - axis.padding;
        if (fine < 0 || fine >= axis.fine) continue;
        ByRole& next = longer.emplace_back(ByRole{{coarse, fine, tap}});
        for (Role role : kRoles) next[role] += join[role] * length(axis, role);
      }
    }
  }
  return longer;
}

}  // namespace

ConvGeometry::ConvGeometry(Random& random, double least_work, double most_work) {
  const bool has_small_groups = random.one_in(3);
  problem_.coarse.channels_first = random.one_in(2);
  problem_.fine.channels_first = random.one_in(2);
  // The channels are drawn less often than the axes, or small cases would seldom have many.
  for (int attempt = 0; attempt == 0 || work() < least_work || work() > most_work; ++attempt) {
    if (attempt % 32 == 0) draw_channels(random, problem_);
    std::fill_n(problem_.axes, kConvAxes, ConvAxis{});
    draw_axes(random, problem_);
    if (has_small_groups) draw_small_groups(random, problem_.fine.channels_first, problem_);
    problem_.instances = random.one_in(8) ? random.between(2, 5) : 1;
  }
  problem_.result_role = kRoles[random.below(3)];
  draw_layouts(random, problem_);
}

double ConvGeometry::work() const {
  const ConvProblem& p = problem_;
  const double samples = p.axes[0].coarse;
  const double coarse = samples * pixels(Role::kCoarse) * p.coarse.channels;
  const double fine = samples * pixels(Role::kFine) * p.fine.channels;
  const double weights = double(pixels(Role::kWeights)) * p.coarse.channels * p.fine.channels;
  const double terms = samples * pixels(Role::kCoarse) * weights;
  return p.instances * p.groups * (terms + 8 * (coarse + fine + weights));
}

std::string ConvGeometry::description() const {
  constexpr const char* kNames[] = {"coarse", "fine", "weights"};
  const ConvProblem& p = problem_;
  std::string axes;
  for (int i = 1; i < kConvAxes; ++i) {
    const ConvAxis& a = p.axes[i];
    axes += text(" (%ld %ld %ld %ld %ld %ld)", a.coarse, a.fine, a.taps, a.stride, a.dilation,
                 a.padding);
  }
  const auto place = [](const Activations& array) {
    return array.channels_first ? "first" : "last";
  };
  return text(
      "result %s, %ld instances, batch %ld, %ld groups, channels %ld %s and %ld %s, "
      "(coarse fine taps stride dilation padding)%s, weight strides %ld %ld %ld%s",
      kNames[int(p.result_role)], p.instances, p.axes[0].coarse, p.groups, p.coarse.channels,
      place(p.coarse), p.fine.channels, place(p.fine), axes.c_str(), p.coarse.weight_stride,
      p.fine.weight_stride, p.tap_stride, p.flipped ? ", flipped" : "");
}

int64_t ConvGeometry::pixels(Role role) const {
  const ConvAxis* const axes = problem_.axes;
  return length(axes[1], role) * length(axes[2], role) * length(axes[3], role);
}

int64_t ConvGeometry::elements(Role role) const {
  const ConvProblem& p = problem_;
  const int64_t coarse = role == Role::kFine ? 1 : p.coarse.channels;
  const int64_t fine = role == Role::kCoarse ? 1 : p.fine.channels;
  return p.instances * p.groups * coarse * fine * length(p.axes[0], role) * pixels(role);
}

int64_t ConvGeometry::terms_per_result() const {
  const ConvProblem& p = problem_;
  if (p.result_role == Role::kWeights) return p.axes[0].coarse * pixels(Role::kCoarse);
  return pixels(Role::kWeights) * (p.result_role == Role::kFine ? p.coarse : p.fine).channels;
}

ByRole ConvGeometry::origin(const Channels& at) const {
  const ConvProblem& p = problem_;
  const auto start = [&](Role role, const Activations& array, int64_t channel) {
    return (at.group * array.channels + channel) * (array.channels_first ? pixels(role) : 1);
  };
  ByRole origin{{start(Role::kCoarse, p.coarse, at.coarse), start(Role::kFine, p.fine, at.fine),
                 at.group * p.group_stride + at.coarse * p.coarse.weight_stride +
                     at.fine * p.fine.weight_stride}};
  if (at.instance == 0) return origin;
  for (Role role : kRoles) origin[role] += elements(role) / p.instances * at.instance;
  return origin;
}

int64_t ConvGeometry::offset(Role role, int64_t sample, int64_t pixel) const {
  const ConvProblem& p = problem_;
  if (role == Role::kWeights) return (p.flipped ? pixels(role) - 1 - pixel : pixel) * p.tap_stride;
  const Activations& array = role == Role::kCoarse ? p.coarse : p.fine;
  const int64_t channels = p.groups * array.channels;
  return sample * pixels(role) * channels + pixel * (array.channels_first ? 1 : channels);
}

std::vector<int64_t> ConvGeometry::offsets(Role role) const {
  std::vector<int64_t> all;
  for (int64_t sample = 0; sample < length(problem_.axes[0], role); ++sample) {
    for (int64_t pixel = 0; pixel < pixels(role); ++pixel)
      all.push_back(offset(role, sample, pixel));
  }
  return all;
}

std::vector<ByRole> ConvGeometry::joins() const {
  std::vector<ByRole> in_space(1), all;
  for (int axis = 1; axis < kConvAxes; ++axis) in_space = extended(in_space, problem_.axes[axis]);
  for (int64_t sample = 0; sample < problem_.axes[0].coarse; ++sample) {
    for (ByRole join : in_space) {
      for (Role role : kRoles) join[role] = offset(role, sample, join[role]);
      all.push_back(join);
    }
  }
  return all;
}

}  // namespace jrx::differential
