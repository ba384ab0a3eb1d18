#include "ffi/pfaffian.h"

#include "ffi/outputs.h"

namespace jrx {

Status PfaffianTarget::decode(PfaffianProblem& problem, ffi::AnyBuffer matrices,
                              ffi::RemainingRets results, std::string_view outputs,
                              bool skew_symmetrize) {
  problem.skew_symmetrize = skew_symmetrize;
  const OutputNames names{"logabspf", "pf", "log_gradient"};
  if (Status status = decode_outputs(names, problem, matrices, results, outputs); !status.ok()) {
    return status;
  }
  if (problem.n % 2 == 0) return {};
  return Status::invalid("the operand's order must be even; at an odd one the Pfaffian is zero");
}

}  // namespace jrx
