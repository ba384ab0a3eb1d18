// The FFI target of the three convolutions.
#pragma once

#include "ffi/buffers.h"
#include "plan/conv.h"

namespace jrx {

struct ConvTarget {
  static constexpr char kName[] = "jax_rocm_ext_conv_v1";

  static auto signature() {
    using Buffer = ffi::AnyBuffer;
    auto buffers = ffi::Ffi::Bind().Arg<Buffer>().Arg<Buffer>().Ret<Buffer>().Ret<Buffer>();
    return std::move(buffers).Attrs<ffi::Dictionary>();
  }

  // Any axes before those of one problem count instances, and all three arrays share them. The
  // workspace may have any size, but a GPU's long weight gradient is slow without 12 bytes a
  // weight. conv.cc lists the attributes.
  static Status decode(ConvProblem& problem, ffi::AnyBuffer first, ffi::AnyBuffer second,
                       ffi::Result<ffi::AnyBuffer> result, ffi::Result<ffi::AnyBuffer> workspace,
                       ffi::Dictionary named);
};

template <class Exports>
void define(TypeTag<ConvProblem>, Exports& exports) {
  exports.template add_target<ConvTarget>();
}

}  // namespace jrx
