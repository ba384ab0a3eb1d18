// The FFI target of the three convolutions.
#pragma once

#include <string_view>

#include "ffi/buffers.h"
#include "plan/conv.h"

namespace jrx {

// The attributes of a call. plan/conv.h says what they mean.
struct ConvAttributes {
  // "coarse", "fine" or "weights". The operands are the other two, in that order.
  std::string_view result;
  // One entry for each spatial axis.
  ffi::Span<const int64_t> strides, dilations, padding;
  int64_t groups;
  bool flipped, coarse_channels_first, fine_channels_first;
  // The weights' two axes of channels; the others are taps and must be neighbours. One of the two
  // holds the channels of all groups, and the other those of one.
  int64_t coarse_axis, fine_axis;
  bool allows_tf32 = false;  // the only one that a call may leave out
};

struct ConvTarget {
  static constexpr char kName[] = "jax_rocm_ext_conv_v1";

  static auto signature() {
    using Buffer = ffi::AnyBuffer;
    auto buffers = ffi::Ffi::Bind().Arg<Buffer>().Arg<Buffer>().Ret<Buffer>().Ret<Buffer>();
    return std::move(buffers).Attrs<ffi::Dictionary>();
  }

  // Any axes before those of one problem count instances, and all three arrays share them. The
  // workspace may have any size, but a GPU's long weight gradient is slow without 12 bytes a
  // weight.
  static Status decode(ConvProblem& problem, ffi::AnyBuffer first, ffi::AnyBuffer second,
                       ffi::Result<ffi::AnyBuffer> result, ffi::Result<ffi::AnyBuffer> workspace,
                       ffi::Dictionary named);

  // The same, once the attributes are read.
  static Status decode_call(ConvProblem& problem, ffi::AnyBuffer first, ffi::AnyBuffer second,
                            ffi::Result<ffi::AnyBuffer> result,
                            ffi::Result<ffi::AnyBuffer> workspace,
                            const ConvAttributes& attributes);
};

template <class Exports>
void define(TypeTag<ConvProblem>, Exports& exports) {
  exports.template add_target<ConvTarget>();
}

}  // namespace jrx
