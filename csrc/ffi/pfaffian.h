// The FFI target of the Pfaffian family.
#pragma once

#include <string_view>

#include "ffi/buffers.h"
#include "plan/pfaffian.h"

namespace jrx {

struct PfaffianTarget {
  static constexpr char kName[] = "jax_rocm_ext_pfaffian_v1";

  static auto signature() {
    return ffi::Ffi::Bind()
        .Arg<ffi::AnyBuffer>()
        .RemainingRets()
        .Attr<std::string_view>("outputs")
        .Attr<bool>("skew_symmetrize");
  }

  // `outputs` names the results in order, separated by commas: sign, logabspf, pf, and one of
  // inverse, log_gradient and cofactors.
  static Status decode(PfaffianProblem& problem, ffi::AnyBuffer matrices,
                       ffi::RemainingRets results, std::string_view outputs, bool skew_symmetrize);
};

template <class Exports>
void define(TypeTag<PfaffianProblem>, Exports& exports) {
  exports.template add_target<PfaffianTarget>();
}

}  // namespace jrx
