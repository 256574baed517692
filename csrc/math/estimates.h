// Reciprocals and roots from the processor's estimates, which leave its one divider free. Where
// there are none, and in float64, they are exact.
#pragma once

#include "math/dual.h"

namespace hsiforge::BACKEND {

// These two are good to 11 bits or more. The root of what is negative is about 0.
template <class Real>
HD Real rough_reciprocal(Real x) {
  return 1 / x;
}

template <class Real>
HD Real rough_sqrt(Real x) {
  return sqrt(greater(x, Real{}));
}

// x^(-3/2), to the type's precision.
template <class Real>
HD Real inverse_root_cubed(Real x) {
  return 1 / (x * sqrt(x));
}

#ifdef X86
#ifdef __AVX512F__
#define ESTIMATE(name) X86(name##14_ps)
#else
#define ESTIMATE(name) X86(name##_ps)
#endif

HD Simd<float> rough_reciprocal(Simd<float> x) { return ESTIMATE(rcp)(x); }

HD Simd<float> rough_sqrt(Simd<float> x) {
  x = greater(x, splat<Simd<float>>(1e-30f));
  return x * (Simd<float>)ESTIMATE(rsqrt)(x);
}

HD Simd<float> inverse_root_cubed(Simd<float> x) {
  const Simd<float> root = ESTIMATE(rsqrt)(x), square = root * root, error = 1 - x * square;
  return square * root * polynomial(error, 1, 1.5, 1.875);  // (1 - error)^(-3/2)
}

#undef ESTIMATE
#endif

}  // namespace hsiforge::BACKEND
