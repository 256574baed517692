// How grains scatter at a phase angle g: the phase function and the two opposition effects.
#pragma once

#include "math/estimates.h"

namespace hsiforge::BACKEND {

// The parameters that act through g alone.
enum GrainParameter { kB, kC, kH, kB0, kBc0, kHc, kGrainParameters };

// The first two differ only in c: the backward lobe's weight is c, or (1 + c) / 2.
enum PhaseFunction { kDoubleHg, kDoubleHg2012, kHg, kLegendre };

template <class Real>
struct PhaseAngle {
  Real near, far, tangent;  // sin^2, cos^2 and tan of g / 2

  HD explicit PhaseAngle(Real sine_squared)
      : near(sine_squared), far(1 - near), tangent(sqrt(near / far)) {}
};

template <class Real>
HD auto within(Real x, Scalar<Real> low, Scalar<Real> limit) {
  return (x >= low) & (x < limit);
}

template <class Real>
HD auto possible_grains(const Real* given, i64 phase) {
  using T = Scalar<Real>;
  const bool legendre = phase == kLegendre;
  const T most_b = legendre ? 3 : 1, least_b = phase < kHg ? 0 : -most_b;
  const T most_c = legendre ? 5 : phase == kDoubleHg2012 ? 2.5f : 1;
  const T least_c = legendre ? -5 : phase == kDoubleHg2012 ? -1 : 0;
  return (given[kB] >= least_b) & (fabs(given[kB]) < most_b) & (given[kC] >= least_c) &
         (given[kC] <= most_c) & within(given[kH], 0, INFINITY) & within(given[kB0], 0, INFINITY) &
         within(given[kBc0], 0, INFINITY) & within(given[kHc], 0, INFINITY);
}

// (1 - exp(-u)) / u, by its series where that would cancel.
template <class Real>
HD Real fading(Real u) {
  Real series = splat<Real>(1);
  UNROLL for (int k = sizeof(Scalar<Real>) == 4 ? 5 : 10; k > 1; --k) {
    series = 1 - u * splat<Real>(1.0 / k) * series;
  }
  return choose(value_of(u) < 0.125f, series, (1 - exp(-u)) / u);
}

// What does not depend on g is done once, for a band that many pixels share.
template <class Real>
struct Grains {
  // Henyey-Greenstein: P = back / (base + rate near)^1.5 + fore / (base + rate far)^1.5.
  // Legendre: P = base + rate cos g + back cos^2 g.
  Real base, rate, back, fore;
  Real h, height, bc0, inverse_hc;

  HD Grains(const Real* given, i64 phase)
      : h(given[kH]),
        height(given[kB0] * h),
        bc0(given[kBc0]),
        inverse_hc(1 / greater(given[kHc], splat<Real>(1e-18))) {
    const Real b = given[kB], c = given[kC];
    if (phase == kLegendre) {
      base = 1 - c / 2, rate = b, back = 1.5f * c, fore = Real{};
      return;
    }
    const Real weight = phase == kDoubleHg ? c : phase == kDoubleHg2012 ? (1 + c) / 2 : Real{};
    base = (1 - b) * (1 - b), rate = 4 * b;
    back = (1 - b * b) * weight, fore = (1 - b * b) * (1 - weight);
  }

  // A = (1 + B) P - 1, with B the opposition effect of hidden shadows.
  HD Real excess(const PhaseAngle<Real>& g, i64 phase) const {
    const Real cosine = g.far - g.near, width = h + g.tangent;
    const Real p = phase == kLegendre ? base + cosine * (rate + cosine * back)
                                      : back * inverse_root_cubed(base + rate * g.near) +
                                            fore * inverse_root_cubed(base + rate * g.far);
    return (1 + choose(value_of(width) > 0, height / width, Real{})) * p - 1;
  }

  // 1 + Bc0 Bc, for coherent backscatter.
  HD Real coherence(const PhaseAngle<Real>& g) const {
    const Real u = -greater(-g.tangent * inverse_hc, splat<Real>(-1e6));
    return 1 + bc0 * (1 + fading(u)) / (2 * (1 + u) * (1 + u));
  }
};

}  // namespace hsiforge::BACKEND
