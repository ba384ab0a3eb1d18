// The XLA handlers of every back end. Each decodes a call to a `Target`, and hands the problem to a
// `Backend`:
//
//   struct Target {
//     static constexpr char kName[];  // ends in a version, as compiled programs store it
//     static auto signature();        // binds what `decode` takes after the problem
//     static Status decode(Problem&, ...);  // checks every size, type and attribute
//   };
//
//   struct Backend {
//     using Context = ...;  // what XLA lends to a call: a thread pool or a stream
//     static constexpr std::initializer_list<ffi::Traits> kTraits = ...;
//     static constexpr Processors kProcessors = ...;
//     static void prepare_result(ffi::AnyBuffer);
//     static Status run(const Problem&, context);  // for each kind of problem; may throw
//   };
#pragma once

#include "ffi/guard.h"

namespace jrx {

template <class Backend, class Target>
class Handler {
 public:
  static XLA_FFI_Error* call(XLA_FFI_CallFrame* frame) {
    return guarded(frame, [] { return bind(&Target::decode); });
  }

 private:
  template <class Problem, class... Arguments>
  static auto bind(Status (*)(Problem&, Arguments...)) {
    using Context = typename Backend::Context;
    const auto serve = [](Arguments... arguments,
                          typename ffi::CtxDecoding<Context>::Type context) {
      Problem problem;
      if (Status status = Target::decode(problem, arguments...); !status.ok()) {
        return to_ffi(status);
      }
      (prepare(arguments), ...);
      return to_ffi(Backend::run(problem, context));
    };
    return Target::signature().template Ctx<Context>().To(serve, Backend::kTraits);
  }

  static void prepare(ffi::Result<ffi::AnyBuffer> result) { Backend::prepare_result(*result); }
  static void prepare(ffi::RemainingRets results) {
    for (size_t i = 0; i < results.size(); ++i) prepare(*results.get<ffi::AnyBuffer>(i));
  }
  template <class Other>
  static void prepare(const Other&) {}
};

}  // namespace jrx
