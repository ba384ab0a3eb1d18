// The FFI targets of the determinant family.
#pragma once

#include <string_view>

#include "ffi/buffers.h"
#include "plan/det.h"

namespace jrx {

struct DetTarget {
  static constexpr char kName[] = "jax_rocm_ext_det_v1";

  static auto signature() {
    return ffi::Ffi::Bind().Arg<ffi::AnyBuffer>().RemainingRets().Attr<std::string_view>("outputs");
  }

  // `outputs` names the results in order, separated by commas: sign, logabsdet, det, one of
  // inverse, inverse_t and cofactors, and workspace, if a GPU needs one.
  static Status decode(DetProblem& problem, ffi::AnyBuffer matrices, ffi::RemainingRets results,
                       std::string_view outputs);
};

// `det` at n = 2 or 3 of an operand [groups, n, n, width], which gives [groups, width].
struct InterleavedDetTarget {
  static constexpr char kName[] = "jax_rocm_ext_interleaved_det_v1";

  static auto signature() { return ffi::Ffi::Bind().Arg<ffi::AnyBuffer>().Ret<ffi::AnyBuffer>(); }

  static Status decode(DetProblem& problem, ffi::AnyBuffer matrices,
                       ffi::Result<ffi::AnyBuffer> det);
};

template <class Exports>
void define(TypeTag<DetProblem>, Exports& exports) {
  exports.template add_target<DetTarget>();
  if constexpr (Exports::kProcessors == kCpu) exports.template add_target<InterleavedDetTarget>();
}

}  // namespace jrx
