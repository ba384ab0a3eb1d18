#include "cpu/det/precise_formula.h"

#include <cmath>
#include <complex>

#include "cpu/float_mode.h"

namespace jrx::cpu {
namespace {

// What the more precise type's extra digits can make up for.
constexpr int kMaxCancellation = 256;

template <class E, class Precise>
void expand(int n, const void* matrix, void* result) {
  const auto a = [=](int i, int j) {
    return Precise(static_cast<const E*>(matrix)[i * n + j % n]);
  };
  const auto size = [](Precise x) { return std::abs(std::real(x)) + std::abs(std::imag(x)); };
  Precise det = 0;
  auto terms = size(det);
  for (int j = 0; j < (n == 2 ? 1 : 3); ++j) {
    const Precise even = n == 2 ? a(0, 0) * a(1, 1) : a(0, j) * a(1, j + 1) * a(2, j + 2);
    const Precise odd = n == 2 ? a(0, 1) * a(1, 0) : a(0, j) * a(1, j + 2) * a(2, j + 1);
    det += even - odd;
    terms += size(even) + size(odd);
  }
  if (kMaxCancellation * size(det) >= terms) *static_cast<E*>(result) = static_cast<E>(det);
}

}  // namespace

void try_precise_formula(Dtype dtype, int n, const void* matrix, void* det) {
  using std::complex;
  const auto of_type = dtype == Dtype::kF32   ? expand<float, double>
                       : dtype == Dtype::kF64 ? expand<double, long double>
                       : dtype == Dtype::kC64 ? expand<complex<float>, complex<double>>
                                              : expand<complex<double>, complex<long double>>;
  with_underflow(Underflow::kGradual, [&] { of_type(n, matrix, det); });
}

}  // namespace jrx::cpu
