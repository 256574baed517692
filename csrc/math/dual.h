// Dual numbers: a formula that is run on them also gives its derivative in one direction.
#pragma once

#include "math/real.h"

namespace hsiforge::BACKEND {

template <class Real>
struct Dual {
  Real value, slope;

  Dual() = default;
  HD Dual(Real value, Real slope) : value(value), slope(slope) {}
  HD Dual(double constant) : value(splat<Real>(constant)), slope{} {}

  HD friend Dual operator-(Dual a) { return {-a.value, -a.slope}; }
  HD friend Dual operator+(Dual a, Dual b) { return {a.value + b.value, a.slope + b.slope}; }
  HD friend Dual operator-(Dual a, Dual b) { return {a.value - b.value, a.slope - b.slope}; }
  HD friend Dual operator*(Dual a, Dual b) {
    return {a.value * b.value, a.slope * b.value + a.value * b.slope};
  }
  HD friend Dual operator/(Dual a, Dual b) {
    const Real inverse = 1 / b.value, ratio = a.value * inverse;
    return {ratio, (a.slope - ratio * b.slope) * inverse};
  }
};

template <class Real>
struct Shape<Dual<Real>> {
  using Scalar = typename Shape<Real>::Scalar;
};

template <class Real>
HD Real value_of(Real x) {
  return x;
}

template <class Real>
HD Real value_of(Dual<Real> x) {
  return x.value;
}

template <class Mask, class Real>
HD Real choose(Mask mask, Real a, Real b) {
  return mask ? a : b;
}

template <class Mask, class Real>
HD Dual<Real> choose(Mask mask, Dual<Real> a, Dual<Real> b) {
  return {mask ? a.value : b.value, mask ? a.slope : b.slope};
}

template <class Real>
HD Dual<Real> greater(Dual<Real> a, Dual<Real> b) {
  return choose(a.value > b.value, a, b);
}

// At 0 these two have a corner, and take the slope 0.
template <class Real>
HD Dual<Real> fabs(Dual<Real> x) {
  return {fabs(x.value), x.value > 0 ? x.slope : x.value < 0 ? -x.slope : Real{}};
}

template <class Real>
HD Dual<Real> sqrt(Dual<Real> x) {
  const Real root = sqrt(x.value);
  return {root, root > 0 ? x.slope / (2 * root) : Real{}};
}

template <class Real>
HD Dual<Real> rint(Dual<Real> x) {
  return {rint(x.value), Real{}};
}

template <class Real>
HD Dual<Real> exp(Dual<Real> x) {
  const Real power = exp(x.value);
  return {power, power * x.slope};
}

template <class Real>
HD Dual<Real> log(Dual<Real> x) {
  return {log(x.value), x.slope / x.value};
}

template <class Real>
HD SineCosine<Dual<Real>> sincos_pi(Dual<Real> x) {
  const auto [sin, cos] = sincos_pi(x.value);
  const Real rate = x.slope * splat<Real>(std::numbers::pi);
  return {{sin, cos * rate}, {cos, -sin * rate}};
}

}  // namespace hsiforge::BACKEND
