// From the factors of a balanced matrix to the results for the given one.
#pragma once

#include "gpu/factor/balance.h"
#include "numeric/determinant.h"
#include "plan/det.h"

namespace jrx::gpu {

// Makes the inverse of the balanced matrix into that of the given one, or into its cofactors. For
// those the determinant's exponent comes in last, so its range does not matter. Cofactors that are
// not to be trusted become NaN, which hands the matrix to complete.hip.
template <class E>
struct Conversion {
  E factor;
  int exponent;
  int is_needed, is_scaled;

  // Given the sum of the magnitudes of some entries of the inverse.
  JRX_DEVICE static bool may_overflow(RealOf<E> sum) { return !is_finite(8 * sum); }

  JRX_DEVICE void fail_if(bool condition) {
    factor = select(condition, filled<E>(not_a_number<RealOf<E>>()), factor);
  }

  // `taken` is the exponent that was taken out of the matrix's entry across the diagonal.
  JRX_DEVICE E operator()(E entry, int taken) const {
    return shifted(entry * factor, exponent - taken);
  }
};

template <class E>
class Results {
  using R = RealOf<E>;

 public:
  JRX_DEVICE Results(Determinant<E> det, Scale scale) : det_(det), scale_(scale) {
    if (!det_.restore(scale.total, !scale.is(Scale::kNotFinite))) is_defined_ = false;
  }

  JRX_DEVICE void store_scalars(const DetProblem& problem, int64_t index) const {
    E* const sign = static_cast<E*>(problem.sign);
    R* const logabsdet = static_cast<R*>(problem.logabsdet);
    if (sign || logabsdet) {
      const auto result = det_.signed_log();
      if (sign) sign[index] = result.sign;
      if (logabsdet) logabsdet[index] = result.logabsdet;
    }
    if (problem.det) static_cast<E*>(problem.det)[index] = det_.value();
  }

  JRX_DEVICE Conversion<E> conversion(bool cofactors) const {
    const bool is_scaled = scale_.is(Scale::kScaled), is_unchanged = scale_.is(Scale::kUnchanged);
    const bool fails =
        cofactors ? det_.is_singular() || !(is_scaled || is_unchanged) : !is_defined_;
    const E factor = select(cofactors, det_.mantissa(), E(1));
    return {pinned_vector(select(fails, filled<E>(not_a_number<R>()), factor)),
            pinned_vector(cofactors ? det_.exponent() : 0),
            pinned_vector(int{needs_conversion(cofactors)}), pinned_vector(int{is_scaled})};
  }

  // Whether the balanced matrix's inverse may not be the result yet.
  JRX_DEVICE bool needs_conversion(bool cofactors) const {
    return cofactors | !scale_.is(Scale::kUnchanged);
  }

 private:
  Determinant<E> det_;
  Scale scale_;
  int is_defined_ = true;
};

}  // namespace jrx::gpu
