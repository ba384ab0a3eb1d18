#include "ffi/solve.h"

#include <algorithm>
#include <string>

#include "ffi/matrices.h"

namespace jrx {
namespace {

constexpr Triangle kLower{true}, kUpper{false};

constexpr Triangle unit(Triangle t) { return {t.lower, t.transposed, t.conjugated, true}; }

constexpr Triangle modified(Triangle t, bool transposed, bool conjugated) {
  return {t.lower != transposed, t.transposed != transposed, t.conjugated != conjugated, t.unit};
}

// The triangles whose product a kind of factors stands for.
constexpr struct Factors {
  std::string_view name;
  int count;
  Triangle triangles[2];
} kFactors[] = {
    {"lower", 1, {kLower}},
    {"upper", 1, {kUpper}},
    {"unit_lower", 1, {unit(kLower)}},
    {"unit_upper", 1, {unit(kUpper)}},
    {"cholesky_lower", 2, {kLower, modified(kLower, true, true)}},
    {"cholesky_upper", 2, {modified(kUpper, true, true), kUpper}},
    {"lu", 2, {unit(kLower), kUpper}},
};

Status decode_matrices(SolveTask task, ffi::AnyBuffer matrices, SolveProblem& problem) {
  problem.task = task;
  problem.matrices = matrices.untyped_data();
  return describe_matrices(matrices, problem.dtype, problem.n);
}

Status check_like(const NamedBuffer& result, const NamedBuffer& operand) {
  const auto shape = operand.buffer.dimensions(), given = result.buffer.dimensions();
  if (std::equal(given.begin(), given.end(), shape.begin(), shape.end()) &&
      result.buffer.element_type() == operand.buffer.element_type()) {
    return {};
  }
  return Status::invalid(std::string(result.name) + " must have the shape and the type of " +
                         std::string(operand.name));
}

Status check_row_indices(const NamedBuffer& indices, ffi::AnyBuffer matrices) {
  const auto shape = matrices.dimensions(), given = indices.buffer.dimensions();
  if (std::equal(given.begin(), given.end(), shape.begin(), shape.end() - 1) &&
      indices.buffer.element_type() == ffi::S32) {
    return {};
  }
  return Status::invalid(std::string(indices.name) +
                         " must be int32, with the matrices' shape without its last axis");
}

Status decode_sides(ffi::AnyBuffer matrices, ffi::AnyBuffer sides, SolveProblem& problem) {
  const auto shape = matrices.dimensions(), given = sides.dimensions();
  const size_t rank = shape.size();
  if (given.size() != rank || !std::equal(shape.begin(), shape.end() - 2, given.begin()) ||
      given[rank - (problem.by_rows ? 1 : 2)] != problem.n ||
      sides.element_type() != matrices.element_type()) {
    return Status::invalid(std::string("the right-hand sides must have shape ") +
                           (problem.by_rows ? "[..., count, n]" : "[..., n, count]") +
                           ", with the batch axes and the type of the matrices");
  }
  problem.sides = sides.untyped_data();
  problem.count = given[rank - (problem.by_rows ? 2 : 1)];
  return {};
}

// The matrices are the first operand, and the first result is like operand `model`.
Status decode_results(const std::vector<NamedBuffer>& operands, size_t model,
                      const std::vector<NamedBuffer>& results, SolveProblem& problem) {
  if (Status status = check_like(results[0], operands[model]); !status.ok()) return status;
  if (Status status = check_memory(operands, results); !status.ok()) return status;
  problem.results = results[0].buffer.untyped_data();
  if (!is_empty(results[0].buffer)) {
    problem.batch = operands[0].buffer.element_count() / problem.n / problem.n;
  }
  return {};
}

}  // namespace

Status LuTarget::decode(SolveProblem& problem, ffi::AnyBuffer matrices,
                        ffi::Result<ffi::AnyBuffer> factors, ffi::Result<ffi::AnyBuffer> pivots,
                        ffi::Result<ffi::AnyBuffer> permutation) {
  if (Status status = decode_matrices(SolveTask::kLu, matrices, problem); !status.ok()) {
    return status;
  }
  const std::vector<NamedBuffer> results = {
      {"the factors", *factors}, {"the pivots", *pivots}, {"the permutation", *permutation}};
  for (const NamedBuffer& indices : {results[1], results[2]}) {
    if (Status status = check_row_indices(indices, matrices); !status.ok()) return status;
  }
  problem.pivots = static_cast<int32_t*>(pivots->untyped_data());
  problem.permutation = static_cast<int32_t*>(permutation->untyped_data());
  return decode_results({{"the matrices", matrices}}, 0, results, problem);
}

Status CholeskyTarget::decode(SolveProblem& problem, ffi::AnyBuffer matrices,
                              ffi::Result<ffi::AnyBuffer> factors, std::string_view reads,
                              bool upper) {
  if (Status status = decode_matrices(SolveTask::kCholesky, matrices, problem); !status.ok()) {
    return status;
  }
  if (reads != "lower" && reads != "upper" && reads != "both") {
    return Status::invalid("reads must be lower, upper or both, got '" + std::string(reads) + "'");
  }
  problem.hermitian = reads == "lower"   ? Hermitian::kFromLower
                      : reads == "upper" ? Hermitian::kFromUpper
                                         : Hermitian::kMean;
  problem.upper = upper;
  return decode_results({{"the matrices", matrices}}, 0, {{"the factors", *factors}}, problem);
}

Status SolveTarget::decode(SolveProblem& problem, ffi::AnyBuffer matrices, ffi::AnyBuffer sides,
                           ffi::Result<ffi::AnyBuffer> solutions) {
  if (Status status = decode_matrices(SolveTask::kSolve, matrices, problem); !status.ok()) {
    return status;
  }
  if (Status status = decode_sides(matrices, sides, problem); !status.ok()) return status;
  return decode_results({{"the matrices", matrices}, {"the right-hand sides", sides}}, 1,
                        {{"the solutions", *solutions}}, problem);
}

Status SubstituteTarget::decode(SolveProblem& problem, ffi::AnyBuffer matrices,
                                ffi::AnyBuffer sides, ffi::RemainingArgs pivots,
                                ffi::Result<ffi::AnyBuffer> solutions, std::string_view factors,
                                bool transposed, bool conjugated, bool by_rows) {
  if (Status status = decode_matrices(SolveTask::kSubstitute, matrices, problem); !status.ok()) {
    return status;
  }
  problem.by_rows = by_rows;
  if (Status status = decode_sides(matrices, sides, problem); !status.ok()) return status;

  const Factors* const kind =
      std::find_if(std::begin(kFactors), std::end(kFactors),
                   [&](const Factors& each) { return each.name == factors; });
  if (kind == std::end(kFactors)) {
    return Status::invalid(
        "factors must be lower, upper, unit_lower, unit_upper, cholesky_lower, cholesky_upper or "
        "lu, got '" +
        std::string(factors) + "'");
  }
  problem.triangle_count = kind->count;
  for (int i = 0; i < kind->count; ++i) {
    const Triangle triangle = kind->triangles[transposed ? kind->count - 1 - i : i];
    problem.triangles[i] = modified(triangle, transposed, conjugated);
  }

  if (pivots.size() != (factors == "lu" ? 1 : 0)) {
    return Status::invalid("pass the pivots as a third operand if factors is lu, and only then");
  }
  std::vector<NamedBuffer> operands = {{"the matrices", matrices}, {"the right-hand sides", sides}};
  if (!pivots.empty()) {
    const auto given = pivots.get<ffi::AnyBuffer>(0);
    if (given.has_error()) return Status::invalid(given.error().message());
    operands.push_back({"the pivots", *given});
    if (Status status = check_row_indices(operands.back(), matrices); !status.ok()) return status;
    problem.exchanges = static_cast<const int32_t*>(given->untyped_data());
  }
  return decode_results(operands, 1, {{"the solutions", *solutions}}, problem);
}

}  // namespace jrx
