// The operand that every factorisation has.
#pragma once

#include <string>

#include "ffi/buffers.h"
#include "plan/det.h"

namespace jrx {

inline constexpr char kMatrixTypes[] =
    "the operand must be float32, float64, complex64 or complex128";

// Checks a batch of square matrices, and gives their type and order.
inline Status describe_matrices(ffi::AnyBuffer matrices, Dtype& dtype, int& n) {
  const std::optional<Dtype> given = dtype_of(matrices.element_type());
  if (!given || !is_matrix_type(*given)) return Status::invalid(kMatrixTypes);
  const auto shape = matrices.dimensions();
  const size_t rank = shape.size();
  if (rank < 2 || shape[rank - 1] != shape[rank - 2] || shape.back() < 1 ||
      shape.back() > kMaxOrder) {
    return Status::invalid("the operand must have shape [..., n, n] with n from 1 to " +
                           std::to_string(kMaxOrder));
  }
  dtype = *given;
  n = static_cast<int>(shape.back());
  return {};
}

}  // namespace jrx
