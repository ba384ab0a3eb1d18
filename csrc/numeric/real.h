// The code in numeric/ is written once for a "real" that is either a GPU thread's float or double
// or a CPU's vector of them (cpu/simd.h). It never branches on a value: it compares and selects.
// This file gives the operations for the scalar case.
#pragma once

#include <cmath>
#include <cstdint>
#include <type_traits>

#if defined(__CUDACC__) || defined(__HIP__)
#define JRX_GPU
#define JRX_INLINE __device__ __forceinline__
#define JRX_UNROLL _Pragma("unroll")
#define JRX_NO_UNROLL _Pragma("unroll 1")
#else
#define JRX_INLINE inline __attribute__((always_inline))
#define JRX_UNROLL _Pragma("GCC unroll 16")
#define JRX_NO_UNROLL _Pragma("GCC unroll 1")
#endif

// For a lambda whose argument must become a constant, so that an array can stay in registers.
#define JRX_LAMBDA __attribute__((always_inline))

namespace jrx {

template <class T>
struct Format;

template <>
struct Format<float> {
  using Bits = uint32_t;
  static constexpr int kMantissaBits = 23;
  static constexpr int kBias = 127;
  static constexpr Bits kExponentMask = 0x7f800000;
  static constexpr float kMinNormal = 0x1p-126f;
  static constexpr float kMax = 0x1.fffffep127f;
  // Products of a few numbers between 1 / kSafe and kSafe, and their rounding errors, stay normal.
  static constexpr float kSafe = 0x1p32f;
  static constexpr int kSafeExponent = 32;
};

template <>
struct Format<double> {
  using Bits = uint64_t;
  static constexpr int kMantissaBits = 52;
  static constexpr int kBias = 1023;
  static constexpr Bits kExponentMask = 0x7ff0000000000000;
  static constexpr double kMinNormal = 0x1p-1022;
  static constexpr double kMax = 0x1.fffffffffffffp1023;
  static constexpr double kSafe = 0x1p256;
  static constexpr int kSafeExponent = 256;
};

// The types that go with an element. A Whole holds an exponent or a row's index.
template <class R>
struct Traits {
  using Real = R;
  using Scalar = R;
  using Whole = int;
  using Mask = bool;
  static constexpr bool kFused = true;  // whether multiply_add rounds once
};

template <class E>
using RealOf = typename Traits<E>::Real;
template <class E>
using ScalarOf = typename Traits<E>::Scalar;
template <class E>
using WholeOf = typename Traits<E>::Whole;
template <class E>
using MaskOf = typename Traits<E>::Mask;
template <class E>
using FormatOf = Format<ScalarOf<E>>;

template <class T>
using IfScalar = std::enable_if_t<std::is_arithmetic_v<T>, T>;

// What exponent_of gives for zero: far below any sum of real exponents.
constexpr int kExponentOfZero = -(1 << 20);

// Multiplying by `factor`, which is 2^-exponent, brings a given normal number into [2, 4).
template <class R>
struct Normaliser {
  R factor;
  WholeOf<R> exponent;
};

template <class To, class From>
JRX_INLINE To bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  __builtin_memcpy(&to, &from, sizeof(To));
  return to;
}

template <class T>
JRX_INLINE IfScalar<T> select(bool condition, T yes, T no) {
  return condition ? yes : no;
}

// Hides a value's origin, so that comparisons with it are made anew. A wave of 64 has too few
// scalar registers to keep all their outcomes.
template <class T>
JRX_INLINE T opaque_vector(T x) {
#ifdef __AMDGCN__
  asm("" : "+v"(x));
#endif
  return x;
}

// The same, and the value is in a vector register by this point. Otherwise AMD's compiler may put
// off computing it, or hoist that out of a loop, and hold scalar registers in the meantime.
template <class T>
JRX_INLINE T pinned_vector(T x) {
#ifdef __AMDGCN__
  asm volatile("" : "+v"(x));
#endif
  return x;
}

JRX_INLINE bool any(bool condition) { return condition; }

// Both ignore a NaN in `a`. What they make of one in `b` differs between back ends.
template <class T>
JRX_INLINE IfScalar<T> larger(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    return a > b ? a : b;
  } else {
    return std::fmax(a, b);
  }
}

template <class T>
JRX_INLINE IfScalar<T> smaller(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    return a < b ? a : b;
  } else {
    return std::fmin(a, b);
  }
}

// a / b to an ulp, for a normal b. On a GPU a correctly rounded division costs twice as much.
template <class T>
JRX_INLINE IfScalar<T> quotient(T a, T b) {
  [[maybe_unused]] const auto refined = [=](T reciprocal) JRX_LAMBDA {
    const T estimate = a * reciprocal;
    return std::fma(std::fma(-estimate, b, a), reciprocal, estimate);
  };
#if defined(__AMDGCN__)
  if constexpr (std::is_same_v<T, float>) {
    // The instruction takes a subnormal number for zero, so it sees only the mantissa.
    const float of_mantissa = __builtin_amdgcn_rcpf(__builtin_amdgcn_frexp_mantf(b));
    return refined(__builtin_ldexpf(of_mantissa, -__builtin_amdgcn_frexp_expf(b)));
  } else {
    const double rough = __builtin_amdgcn_rcp(b);  // half of its bits are right
    return refined(std::fma(std::fma(-rough, b, 1.0), rough, rough));
  }
#elif defined(JRX_GPU)
  if constexpr (std::is_same_v<T, float>) return refined(__fdividef(1.0f, b));
#endif
  return a / b;
}

template <class T>
JRX_INLINE IfScalar<T> magnitude(T x) {
  return std::fabs(x);
}

template <class T>
JRX_INLINE IfScalar<T> square_root(T x) {
  return std::sqrt(x);
}

template <class T>
JRX_INLINE IfScalar<T> multiply_add(T a, T b, T c) {
  return std::fma(a, b, c);
}

// c - a b
template <class T>
JRX_INLINE IfScalar<T> subtract_product(T c, T a, T b) {
  return std::fma(-a, b, c);
}

template <class T>
JRX_INLINE Normaliser<IfScalar<T>> normaliser(T x) {
  using F = Format<T>;
  const auto field = bit_cast<typename F::Bits>(x) & F::kExponentMask;
  return {bit_cast<T>(F::kExponentMask - field),
          static_cast<int>(field >> F::kMantissaBits) - (F::kBias + 1)};
}

// floor(log2 |x|), also for subnormal x.
template <class T, class = IfScalar<T>>
JRX_INLINE int exponent_of(T x) {
  int exponent = 0;
  std::frexp(x, &exponent);
  return x == 0 ? kExponentOfZero : exponent - 1;
}

// x 2^exponent, with gradual underflow.
template <class T>
JRX_INLINE IfScalar<T> shifted(T x, int exponent) {
  return std::ldexp(x, exponent);
}

template <class R>
JRX_INLINE R infinity() {
  return R(bit_cast<ScalarOf<R>>(FormatOf<R>::kExponentMask));
}

template <class R>
JRX_INLINE R not_a_number() {
  using F = FormatOf<R>;
  return R(bit_cast<ScalarOf<R>>(F::kExponentMask | F::kExponentMask >> 1));
}

// Whether x is neither infinite nor NaN.
template <class R>
JRX_INLINE MaskOf<R> is_finite(R x) {
  return magnitude(x) <= R(FormatOf<R>::kMax);
}

// 1 or -1 for an infinity of that sign, and otherwise 0.
template <class R>
JRX_INLINE R sign_of_infinity(R x) {
  const R most(FormatOf<R>::kMax);
  return select(x > most, R(1), select(x < -most, R(-1), R(0)));
}

// For x under half of the first number that has no bit for a fraction.
template <class R>
JRX_INLINE R nearest_integer(R x) {
  using F = FormatOf<R>;
  const R rounder(static_cast<ScalarOf<R>>(typename F::Bits{3} << (F::kMantissaBits - 1)));
  return (x + rounder) - rounder;
}

template <class R>
JRX_INLINE MaskOf<R> is_integer(R x) {
  return nearest_integer(x) == x;
}

// The larger of an element's parts. Unlike a complex magnitude it cannot overflow.
template <class R>
JRX_INLINE R largest_part(R x) {
  return magnitude(x);
}

// An element with the same value in each of its parts.
template <class E>
JRX_INLINE E filled(RealOf<E> x) {
  if constexpr (std::is_same_v<E, RealOf<E>>) {
    return x;
  } else {
    return {x, x};
  }
}

}  // namespace jrx
