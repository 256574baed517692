// Elementary functions of vectors, float and double alike: reduce the argument, then sum a Taylor
// series to the type's precision. Each is good to a few units in the last place.
#pragma once

#include <limits>

#include "cpu/simd.h"

namespace hsiforge::BACKEND {

template <class Real>
using Bits = Like<std::conditional_t<sizeof(Scalar<Real>) == 4, u32, u64>, Real>;

template <class Real>
constexpr int kFractionBits = std::numeric_limits<Scalar<Real>>::digits - 1;

template <class Real>
constexpr int kSignBit = 8 * sizeof(Scalar<Real>) - 1;

template <class Real>
constexpr int by_precision(int single, int twice) {
  return sizeof(Scalar<Real>) == 4 ? single : twice;
}

constexpr double factorial(int n) { return n < 2 ? 1 : n * factorial(n - 1); }

// The sum of Coefficient(k) x^k over First <= k < Terms, over x^First.
template <int Terms, auto Coefficient, int First = 0, class Real>
HD Real series(Real x) {
  constexpr Scalar<Real> coefficient = Coefficient(First);
  if constexpr (First + 1 == Terms) {
    return splat<Real>(coefficient);
  } else {
    return coefficient + x * series<Terms, Coefficient, First + 1>(x);
  }
}

// Adding this rounds a number to an integer, and leaves that integer in the sum's lowest bits.
template <class Real>
constexpr Scalar<Real> kRounder = u64{3} << (kFractionBits<Real> - 1);

template <Vector Real>
HD Real fabs(Real x) {
  return (Real)((Bits<Real>)x & ~(Bits<Real>)splat<Real>(-0.0));
}

// Below a million in size.
template <Vector Real>
HD Real rint(Real x) {
  return (x + kRounder<Real>)-kRounder<Real>;
}

constexpr double log_term(int k) { return 2.0 / (2 * k + 1); }

// For positive, normal, finite x. With x = 2^e m and m near 1, ln m = 2 atanh((m - 1) / (m + 1)).
template <Vector Real>
HD Real log(Real x) {
  using B = Bits<Real>;
  const B one = (B)splat<Real>(1), lowest = (B)splat<Real>(std::numbers::sqrt2 / 2);
  const B biased = ((B)x + (one - lowest)) >> kFractionBits<Real>;
  const Real m = (Real)((B)x + one - (biased << kFractionBits<Real>));
  const Real e = (Real)((B)splat<Real>(kRounder<Real>) + biased - (one >> kFractionBits<Real>)) -
                 kRounder<Real>;
  const Real s = (m - 1) / (m + 1);
  return e * splat<Real>(std::numbers::ln2) +
         s * series<by_precision<Real>(5, 10), log_term>(s * s);
}

constexpr double exp_term(int k) { return 1 / factorial(k); }

// For x up to 0; what would be subnormal is 0. With x = n ln 2 + r, e^x = 2^n e^r.
template <Vector Real>
HD Real exp(Real x) {
  using B = Bits<Real>;
  constexpr double kLn2High = 0.693359375,
                   kLn2Low = -2.121944400546905827679e-4;  // n * high is exact
  const Real rounded = x * splat<Real>(std::numbers::log2e) + kRounder<Real>;
  const Real n = rounded - kRounder<Real>;
  const Real r = x - n * splat<Real>(kLn2High) - n * splat<Real>(kLn2Low);
  const Real power = (Real)(((B)rounded << kFractionBits<Real>)+(B)splat<Real>(1));
  const auto underflows = n < std::numeric_limits<Scalar<Real>>::min_exponent;
  return underflows ? Real{} : power * series<by_precision<Real>(8, 14), exp_term>(r);
}

constexpr double sine_term(int k) { return (k % 2 ? -1 : 1) / factorial(2 * k + 1); }
constexpr double cosine_term(int k) { return (k % 2 ? -1 : 1) / factorial(2 * k); }

// Of an angle in half turns, below a million in size.
template <Vector Real>
HD SineCosine<Real> sincos_pi(Real x) {
  using B = Bits<Real>;
  const Real rounded = 2 * x + kRounder<Real>;
  const B quadrant = (B)rounded;
  const Real r = (2 * x - (rounded - kRounder<Real>)) * splat<Real>(std::numbers::pi / 2);
  const Real sine = r * series<by_precision<Real>(5, 8), sine_term>(r * r);
  const Real cosine = series<by_precision<Real>(5, 9), cosine_term>(r * r);
  const auto swap = (quadrant & 1) != 0;
  return {(Real)((B)(swap ? cosine : sine) ^ (quadrant >> 1 << kSignBit<Real>)),
          (Real)((B)(swap ? sine : cosine) ^ ((quadrant + 1) >> 1 << kSignBit<Real>))};
}

}  // namespace hsiforge::BACKEND
