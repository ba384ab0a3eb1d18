#include "ffi/conv.h"

#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace jrx {
namespace {

using Shape = std::vector<int64_t>;

Status decode_attributes(const ffi::Dictionary& named, ConvAttributes& attributes) {
  size_t known = 0;
  const char* faulty = nullptr;
  const auto read = [&](const char* name, auto& member) {
    const auto value = named.get<std::remove_reference_t<decltype(member)>>(name);
    if (value.has_value()) {
      member = *value;
      ++known;
    } else if (!faulty) {
      faulty = name;
    }
  };
  read("result", attributes.result);
  read("strides", attributes.strides);
  read("dilations", attributes.dilations);
  read("padding", attributes.padding);
  read("groups", attributes.groups);
  read("flipped", attributes.flipped);
  read("coarse_channels_first", attributes.coarse_channels_first);
  read("fine_channels_first", attributes.fine_channels_first);
  read("coarse_axis", attributes.coarse_axis);
  read("fine_axis", attributes.fine_axis);
  if (named.contains("allows_tf32")) read("allows_tf32", attributes.allows_tf32);
  if (faulty) return Status::invalid(std::string("cannot decode the attribute ") + faulty);
  if (known != named.size()) return Status::invalid("cannot decode an unknown attribute");
  return {};
}

std::optional<Role> role_of(std::string_view name) {
  if (name == "coarse") return Role::kCoarse;
  if (name == "fine") return Role::kFine;
  if (name == "weights") return Role::kWeights;
  return std::nullopt;
}

int64_t take(Shape& shape, size_t axis) {
  const int64_t size = shape[axis];
  shape.erase(shape.begin() + axis);
  return size;
}

// Each of these two leaves only the spatial axes in its shapes.
Status decode_activations(Shape& coarse, Shape& fine, const ConvAttributes& attributes,
                          ConvProblem& problem) {
  if (coarse[0] != fine[0]) return Status::invalid("the coarse and fine batches must be equal");
  problem.axes[0].coarse = take(coarse, 0);
  problem.axes[0].fine = take(fine, 0);
  problem.groups = attributes.groups;
  const auto decode = [&](Shape& shape, bool first, Activations& array) {
    const int64_t channels = take(shape, first ? 0 : shape.size() - 1);
    array = {channels / problem.groups, first};
    return channels % problem.groups == 0;
  };
  if (problem.groups < 1 || !decode(coarse, attributes.coarse_channels_first, problem.coarse) ||
      !decode(fine, attributes.fine_channels_first, problem.fine)) {
    return Status::invalid("groups must divide both numbers of channels");
  }
  return {};
}

Status decode_weights(Shape& shape, const ConvAttributes& attributes, ConvProblem& problem) {
  const int64_t rank = shape.size(), coarse = attributes.coarse_axis, fine = attributes.fine_axis;
  const auto [low, high] = std::minmax(coarse, fine);
  if (!(low == 0 && (high == 1 || high == rank - 1)) && !(low == rank - 2 && high == rank - 1)) {
    return Status::invalid("coarse_axis and fine_axis must lie before or after all axes of taps");
  }
  const auto stride = [&](int64_t axis) {
    int64_t elements = 1;
    while (++axis < rank) elements *= shape[axis];
    return elements;
  };
  problem.coarse.weight_stride = stride(coarse);
  problem.fine.weight_stride = stride(fine);
  problem.tap_stride = stride(high == 1 ? rank - 1 : low == 0 ? rank - 2 : rank - 3);
  problem.flipped = attributes.flipped;

  const int64_t coarse_channels = problem.coarse.channels, fine_channels = problem.fine.channels;
  if (shape[coarse] == problem.groups * coarse_channels && shape[fine] == fine_channels) {
    problem.group_stride = coarse_channels * stride(coarse);
  } else if (shape[fine] == problem.groups * fine_channels && shape[coarse] == coarse_channels) {
    problem.group_stride = fine_channels * stride(fine);
  } else {
    return Status::invalid(
        "the weights must have all channels of one array and one group's of the other");
  }
  take(shape, high);
  take(shape, low);
  return {};
}

Status decode_axes(const Shape& coarse, const Shape& fine, const Shape& taps,
                   const ConvAttributes& attributes, ConvProblem& problem) {
  int slot = kConvAxes;
  for (size_t i = taps.size(); i-- > 0;) {
    const ConvAxis a{coarse[i],
                     fine[i],
                     taps[i],
                     attributes.strides[i],
                     attributes.dilations[i],
                     attributes.padding[i]};
    if (a.stride < 1 || a.dilation < 1) {
      return Status::invalid("strides and dilations must be positive");
    }
    if (a.stride > kMaxReach / a.coarse || a.dilation > kMaxReach / a.taps ||
        a.padding < -kMaxReach || a.padding > kMaxReach) {
      return Status::invalid(
          "size * stride, taps * dilation and the padding must stay within 2^59");
    }
    // Kernels run along the last axis, so it should not be one that holds a single term.
    if (a.coarse > 1 || a.fine > 1 || a.taps > 1 || a.padding != 0) problem.axes[--slot] = a;
  }
  return {};
}

Status decode_shapes(const std::array<ffi::AnyBuffer, 3>& arrays, const ConvAttributes& attributes,
                     ConvProblem& problem) {
  const size_t spatial = attributes.strides.size(), rank = arrays[0].dimensions().size();
  if (spatial < 1 || spatial >= kConvAxes || attributes.dilations.size() != spatial ||
      attributes.padding.size() != spatial) {
    return Status::invalid("strides, dilations and padding must have 1 to 3 entries, all as many");
  }
  std::array<Shape, 3> shapes;
  for (int role = 0; role < 3; ++role) {
    const auto sizes = arrays[role].dimensions();
    if (sizes.size() != rank || rank < spatial + 2) {
      return Status::invalid("all arrays must have one rank, of 2 more than the strides or above");
    }
    if (is_empty(arrays[role])) return Status::invalid("no array may be empty");
    const auto own = sizes.end() - (spatial + 2);
    if (!std::equal(sizes.begin(), own, arrays[0].dimensions().begin())) {
      return Status::invalid("all arrays must have the same leading axes");
    }
    shapes[role].assign(own, sizes.end());
  }
  for (size_t i = 0; i + spatial + 2 < rank; ++i) problem.instances *= arrays[0].dimensions()[i];

  auto& [coarse, fine, weights] = shapes;
  if (Status status = decode_activations(coarse, fine, attributes, problem); !status.ok()) {
    return status;
  }
  if (Status status = decode_weights(weights, attributes, problem); !status.ok()) return status;
  return decode_axes(coarse, fine, weights, attributes, problem);
}

}  // namespace

Status ConvTarget::decode(ConvProblem& problem, ffi::AnyBuffer first, ffi::AnyBuffer second,
                          ffi::Result<ffi::AnyBuffer> result, ffi::Result<ffi::AnyBuffer> workspace,
                          ffi::Dictionary named) {
  ConvAttributes attributes{};
  if (Status status = decode_attributes(named, attributes); !status.ok()) return status;
  return decode_call(problem, first, second, result, workspace, attributes);
}

Status ConvTarget::decode_call(ConvProblem& problem, ffi::AnyBuffer first, ffi::AnyBuffer second,
                               ffi::Result<ffi::AnyBuffer> result,
                               ffi::Result<ffi::AnyBuffer> workspace,
                               const ConvAttributes& attributes) {
  const std::optional<Role> role = role_of(attributes.result);
  if (!role) return Status::invalid("result must be 'coarse', 'fine' or 'weights'");
  const ffi::DataType type = first.element_type();
  const std::optional<Dtype> dtype = dtype_of(type);
  if (!dtype || !is_real_float(*dtype) || second.element_type() != type) {
    return Status::invalid("the operands must both be float16, bfloat16, float32 or float64");
  }
  if (!holds_float_sums(result->element_type(), type)) {
    return Status::invalid("the result must have the operands' type, or float32 for a 16-bit one");
  }
  const Status memory = check_memory({{"the first operand", first}, {"the second operand", second}},
                                     *result, *workspace);
  if (!memory.ok()) return memory;

  const std::array<ffi::AnyBuffer, 3> arrays =
      role == Role::kCoarse ? std::array{*result, first, second}
      : role == Role::kFine ? std::array{first, *result, second}
                            : std::array{first, second, *result};
  for (int i = 0; i < 3; ++i) {
    if (Role{i} != role) problem.operands[i] = arrays[i].untyped_data();
  }
  problem.result_role = *role;
  problem.dtype = *dtype;
  problem.allows_tf32 = attributes.allows_tf32;
  describe_results(*result, *workspace, problem);
  return decode_shapes(arrays, attributes, problem);
}

}  // namespace jrx
