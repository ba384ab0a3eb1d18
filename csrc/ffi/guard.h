// The boundary between our errors and XLA's.
#pragma once

#include <cstdio>
#include <exception>
#include <new>

#include "plan/status.h"
#include "xla/ffi/api/ffi.h"

namespace jrx {

namespace ffi = xla::ffi;

inline ffi::Error to_ffi(const Status& status) {
  if (status.ok()) return ffi::Error::Success();
  const ffi::ErrorCode code = status.code == Status::kInvalidArgument
                                  ? ffi::ErrorCode::kInvalidArgument
                                  : ffi::ErrorCode::kInternal;
  return ffi::Error(code, "jax_rocm_ext: " + status.message);
}

// Allocates nothing on our side.
inline XLA_FFI_Error* fixed_error(const XLA_FFI_Api& api, XLA_FFI_Error_Code code,
                                  const char* message) {
  XLA_FFI_Error_Create_Args arguments{XLA_FFI_Error_Create_Args_STRUCT_SIZE, nullptr, message,
                                      code};
  return api.XLA_FFI_Error_Create(&arguments);
}

// Serves a call with the handler that `bind` makes on first use, and lets no exception out. This
// encloses XLA's own decoding and the making of messages, since those allocate too.
template <class Bind>
XLA_FFI_Error* guarded(XLA_FFI_CallFrame* frame, Bind bind) noexcept {
  try {
    static const auto* const handler = bind().release();  // XLA may call it during the exit
    return handler->Call(frame);
  } catch (const std::bad_alloc&) {
    return fixed_error(*frame->api, XLA_FFI_Error_Code_RESOURCE_EXHAUSTED,
                       "jax_rocm_ext: out of host memory");
  } catch (const std::exception& error) {
    char message[256];
    std::snprintf(message, sizeof(message), "jax_rocm_ext: %s", error.what());
    return fixed_error(*frame->api, XLA_FFI_Error_Code_INTERNAL, message);
  } catch (...) {
    return fixed_error(*frame->api, XLA_FFI_Error_Code_INTERNAL, "jax_rocm_ext: unknown exception");
  }
}

}  // namespace jrx
