// The types of arrays, and the C++ types that they stand for.
#pragma once

#include <cstdint>

namespace jrx {

// A bool counts as kU8, and an unsigned integer of 64 bits as kI64.
enum class Dtype { kF16, kBF16, kF32, kF64, kC64, kC128, kI8, kU8, kI16, kU16, kI32, kU32, kI64 };

constexpr bool is_real_float(Dtype dtype) { return dtype <= Dtype::kF64; }
constexpr bool is_complex(Dtype dtype) { return dtype == Dtype::kC64 || dtype == Dtype::kC128; }

constexpr Dtype real_part(Dtype dtype) {
  return dtype == Dtype::kC64 ? Dtype::kF32 : dtype == Dtype::kC128 ? Dtype::kF64 : dtype;
}

constexpr int size_of(Dtype dtype) {
  constexpr int kBytes[] = {2, 2, 4, 8, 8, 16, 1, 1, 2, 2, 4, 4, 8};
  return kBytes[static_cast<int>(dtype)];
}

// 16-bit floats, as stored.
enum class Half : uint16_t {};
enum class Bfloat : uint16_t {};

template <class R>
struct Complex;

// Hands a type to a generic lambda.
template <class T>
struct TypeTag {
  using Type = T;
};

// For a real float. Calls visit(TypeTag<Stored>{}, TypeTag<Accumulator>{}).
template <class Visit>
auto visit_floats(Dtype dtype, const Visit& visit) {
  if (dtype == Dtype::kF16) return visit(TypeTag<Half>{}, TypeTag<float>{});
  if (dtype == Dtype::kBF16) return visit(TypeTag<Bfloat>{}, TypeTag<float>{});
  if (dtype == Dtype::kF32) return visit(TypeTag<float>{}, TypeTag<float>{});
  return visit(TypeTag<double>{}, TypeTag<double>{});
}

// The four types of LAPACK, in which matrices are factored.
constexpr bool is_matrix_type(Dtype dtype) { return Dtype::kF32 <= dtype && dtype <= Dtype::kC128; }

#define JRX_FOR_EACH_MATRIX_TYPE(X) X(float) X(double) X(Complex<float>) X(Complex<double>)

// For such a type. Calls visit(TypeTag<E>{}).
template <class Visit>
auto visit_matrix_type(Dtype dtype, const Visit& visit) {
  if (dtype == Dtype::kF32) return visit(TypeTag<float>{});
  if (dtype == Dtype::kF64) return visit(TypeTag<double>{});
  if (dtype == Dtype::kC64) return visit(TypeTag<Complex<float>>{});
  return visit(TypeTag<Complex<double>>{});
}

}  // namespace jrx
