// The XLA handlers of every back end. Each decodes a call, and hands the problem to a `Backend`:
//
//   struct Backend {
//     using Context = ...;  // what XLA lends to a call: a thread pool or a stream
//     static constexpr std::initializer_list<ffi::Traits> kTraits = ...;
//     static Status run(const Problem&, context);  // for each kind of problem; may throw
//   };
#pragma once

#include "ffi/conv_decode.h"
#include "ffi/det_decode.h"
#include "ffi/guard.h"
#include "ffi/sum_decode.h"

namespace jrx {

template <class Backend>
class Handlers {
  using Buffer = ffi::AnyBuffer;
  using Axes = ffi::Span<const int64_t>;

 public:
  static XLA_FFI_Error* det(XLA_FFI_CallFrame* frame) {
    return guarded(frame, [] {
      return bind(ffi::Ffi::Bind().Arg<Buffer>().RemainingRets().Attr<std::string_view>("outputs"),
                  decode_det);
    });
  }

  static XLA_FFI_Error* interleaved_det(XLA_FFI_CallFrame* frame) {
    return guarded(frame, [] {
      return bind(ffi::Ffi::Bind().Arg<Buffer>().Ret<Buffer>(), decode_interleaved_det);
    });
  }

  static XLA_FFI_Error* sum(XLA_FFI_CallFrame* frame) {
    return guarded(frame, [] {
      return bind(ffi::Ffi::Bind().Arg<Buffer>().Ret<Buffer>().Ret<Buffer>().Attr<Axes>("axes"),
                  decode_sum);
    });
  }

  static XLA_FFI_Error* conv(XLA_FFI_CallFrame* frame) {
    return guarded(frame, [] {
      auto buffers = ffi::Ffi::Bind().Arg<Buffer>().Arg<Buffer>().Ret<Buffer>().Ret<Buffer>();
      return bind(std::move(buffers).Attrs<ConvAttributes>(), decode_conv);
    });
  }

 private:
  // `signature` lists what `decode` takes after the problem that it fills in.
  template <class Problem, class Signature, class... Arguments>
  static auto bind(Signature signature, Status (*decode)(Problem&, Arguments...)) {
    using Context = typename Backend::Context;
    const auto serve = [decode](Arguments... arguments,
                                typename ffi::CtxDecoding<Context>::Type context) {
      Problem problem;
      const Status status = decode(problem, arguments...);
      return to_ffi(status.ok() ? Backend::run(problem, context) : status);
    };
    return std::move(signature).template Ctx<Context>().To(serve, Backend::kTraits);
  }
};

}  // namespace jrx
