#include "ffi/outputs.h"

#include <algorithm>
#include <string>

#include "ffi/matrices.h"

namespace jrx {
namespace {

void** slot_of(const OutputNames& names, std::string_view name, DetProblem& problem) {
  if (name == "sign") return &problem.sign;
  if (name == names.logarithm) return &problem.logabsdet;
  if (name == names.value) return &problem.det;
  if (name == "workspace") return &problem.workspace;
  if (name == "inverse" || name == names.log_gradient || name == "cofactors")
    return &problem.inverse;
  return nullptr;
}

Status decode_result(const OutputNames& names, std::string_view name, ffi::AnyBuffer result,
                     ffi::AnyBuffer matrices, DetProblem& problem) {
  void** slot = slot_of(names, name, problem);
  if (slot == nullptr || *slot != nullptr) {
    return Status::invalid("outputs has an unknown or repeated name, '" + std::string(name) +
                           "'; use sign, " + std::string(names.logarithm) + ", " +
                           std::string(names.value) + ", workspace, and one of inverse, " +
                           std::string(names.log_gradient) + " and cofactors");
  }
  if (slot == &problem.workspace) {
    problem.workspace = result.untyped_data();
    return check_workspace(result);
  }
  const bool is_inverse = slot == &problem.inverse;
  const bool is_real = slot == &problem.logabsdet;
  const auto shape = matrices.dimensions();
  const auto given = result.dimensions();
  if (!std::equal(given.begin(), given.end(), shape.begin(), shape.end() - (is_inverse ? 0 : 2))) {
    return Status::invalid("result '" + std::string(name) + "' must have the operand's " +
                           (is_inverse ? "shape" : "shape without its last two axes"));
  }
  ffi::DataType type = matrices.element_type();
  if (is_real && is_complex(type)) type = type == ffi::C64 ? ffi::F32 : ffi::F64;
  if (result.element_type() != type) {
    return Status::invalid("result '" + std::string(name) + "' must have the operand's " +
                           (is_real ? "real type" : "type"));
  }
  *slot = result.untyped_data();
  if (is_inverse) {
    problem.transposed = name != "inverse";
    problem.cofactors = name == "cofactors";
  }
  return {};
}

}  // namespace

Status decode_outputs(const OutputNames& names, DetProblem& problem, ffi::AnyBuffer matrices,
                      ffi::RemainingRets results, std::string_view outputs) {
  if (Status status = describe_matrices(matrices, problem.dtype, problem.n); !status.ok()) {
    return status;
  }
  problem.matrices = matrices.untyped_data();

  if (results.size() != static_cast<size_t>(std::count(outputs.begin(), outputs.end(), ',')) + 1) {
    return Status::invalid("outputs must name each result once, separated by commas");
  }
  std::vector<NamedBuffer> named;
  named.reserve(results.size());
  for (size_t i = 0; i < results.size(); ++i) {
    const std::string_view name = outputs.substr(0, outputs.find(','));
    outputs.remove_prefix(std::min(name.size() + 1, outputs.size()));
    auto result = results.get<ffi::AnyBuffer>(i);
    if (result.has_error()) return Status::invalid(result.error().message());
    if (Status status = decode_result(names, name, **result, matrices, problem); !status.ok()) {
      return status;
    }
    named.push_back({name, **result});
  }
  if (Status status = check_memory({{"the operand", matrices}}, named); !status.ok()) return status;
  for (const auto& [name, buffer] : named) {
    if (name == "workspace" && !is_empty(buffer)) problem.workspace_bytes = buffer.size_bytes();
  }
  if (!is_empty(matrices)) problem.batch = matrices.element_count() / problem.n / problem.n;
  return {};
}

}  // namespace jrx
