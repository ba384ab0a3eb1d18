// The FFI target of a sum.
#pragma once

#include "ffi/buffers.h"
#include "plan/sum.h"

namespace jrx {

struct SumTarget {
  static constexpr char kName[] = "jax_rocm_ext_sum_v1";

  static auto signature() {
    using Buffer = ffi::AnyBuffer;
    auto buffers = ffi::Ffi::Bind().Arg<Buffer>().Ret<Buffer>().Ret<Buffer>();
    return std::move(buffers).Attr<ffi::Span<const int64_t>>("axes");
  }

  // `axes` ascend. Once neighbours are merged, they may form two groups, and the second must come
  // last. The workspace may have any size; a sum with few results is faster with more of it.
  static Status decode(SumProblem& problem, ffi::AnyBuffer operand,
                       ffi::Result<ffi::AnyBuffer> result, ffi::Result<ffi::AnyBuffer> workspace,
                       ffi::Span<const int64_t> axes);
};

template <class Exports>
void define(TypeTag<SumProblem>, Exports& exports) {
  exports.template add_target<SumTarget>();
}

}  // namespace jrx
