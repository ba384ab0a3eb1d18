#include "ffi/det.h"

#include <optional>

#include "ffi/matrices.h"
#include "ffi/outputs.h"

namespace jrx {

Status DetTarget::decode(DetProblem& problem, ffi::AnyBuffer matrices, ffi::RemainingRets results,
                         std::string_view outputs) {
  return decode_outputs({"logabsdet", "det", "inverse_t"}, problem, matrices, results, outputs);
}

Status InterleavedDetTarget::decode(DetProblem& problem, ffi::AnyBuffer matrices,
                                    ffi::Result<ffi::AnyBuffer> det) {
  const std::optional<Dtype> dtype = dtype_of(matrices.element_type());
  if (!dtype || !is_matrix_type(*dtype)) return Status::invalid(kMatrixTypes);
  const auto shape = matrices.dimensions(), given = det->dimensions();
  if (shape.size() != 4 || shape[1] != shape[2] || (shape[1] != 2 && shape[1] != 3)) {
    return Status::invalid("the operand must have shape [groups, n, n, width] with n = 2 or 3");
  }
  if (given.size() != 2 || given[0] != shape[0] || given[1] != shape[3] ||
      det->element_type() != matrices.element_type()) {
    return Status::invalid("the result must have shape [groups, width] and the operand's type");
  }
  if (Status status = check_memory({{"the operand", matrices}}, {{"det", *det}}); !status.ok()) {
    return status;
  }
  const int64_t batch = is_empty(matrices) ? 0 : shape[0] * shape[3];
  problem = {*dtype, batch, static_cast<int>(shape[1]), matrices.untyped_data()};
  problem.det = det->untyped_data();
  problem.interleaved = shape[3];
  return {};
}

}  // namespace jrx
