// What Hapke's model takes from geometry and photometry, none of which depends on the albedo w:
//
//   R = K w [A + H(x) H(y)]      A = (1 + B) P - 1      K = S x / (4 cos i (x + y))
//
// docs/hapke.md states the model in full. With d = 1 - sqrt(1 - w), all three H functions are
//
//   H(u) = (1 - s d) / (1 - p d + q d^2)
//
// where p and q depend on u, and s is 1/2 for that of 1993 and else 0.
#pragma once

#include "math/dual.h"

namespace hsiforge::BACKEND {

enum Parameter { kIncidence, kEmergence, kAzimuth, kB, kC, kH, kB0, kRoughness, kParameters };
enum Term { kK, kA, kPx, kQx, kPy, kQy, kTerms };

template <class T>
struct HapkeTermsArgs {
  T* out;                      // [kTerms, count], or with `upstream` the gradient [count]
  const T* upstream;           // [kTerms, count]; null for the terms themselves
  const T* maps[kParameters];  // each [count], or null for its constant
  double constants[kParameters];
  i64 count, year, radiance;
  i64 direction;  // the parameter of the gradient
  ARGUMENTS(out, maybe(upstream), maybe(maps), constants, count, year, radiance, direction)
};

template <class T>
void hapke_terms(const HapkeTermsArgs<T>& args, const Launch& launch);

// Hapke's (1984) correction for macroscopic roughness.
template <class Real>
struct Roughness {
  Real x, y, shadowing;  // the effective cosines of incidence and emergence, and S
};

// `psi` is the azimuth in half turns, in [0, 1]; `half` holds the sine and cosine of half of it.
template <class Real>
HD Roughness<Real> roughen(SineCosine<Real> i, SineCosine<Real> e, Real psi, SineCosine<Real> half,
                           Real degrees) {
  constexpr Scalar<Real> pi = std::numbers::pi;
  // Tangents stop here, where the exponentials of them have long been 0.
  constexpr Scalar<Real> flat = 1e-3;
  const auto theta = sincos_pi(degrees / 180);
  const Real t = theta.sin / theta.cos, chi = 1 / sqrt(1 + pi * t * t), q = half.sin * half.sin;

  struct Ray {
    Real cos, t_sin, e1, e2, eta;
  };
  const auto ray = [&](Real sin, Real cos) {
    const Real cotangents = cos / greater(t * sin, flat * cos);
    const Real e1 = exp(-2 / pi * cotangents), e2 = exp(-1 / pi * cotangents * cotangents);
    return Ray{cos, t * sin, e1, e2, chi * (cos + t * sin * e2 / (2 - e1))};
  };
  const auto i_first = value_of(i.cos) >= value_of(e.cos);
  const Ray s = ray(choose(i_first, i.sin, e.sin), choose(i_first, i.cos, e.cos));
  const Ray l = ray(choose(i_first, e.sin, i.sin), choose(i_first, e.cos, i.cos));

  const Real d = 2 - l.e1 - psi * s.e1;
  const Real m_s = chi * (s.cos + s.t_sin * ((1 - 2 * q) * l.e2 + q * s.e2) / d);
  const Real m_l = chi * (l.cos + l.t_sin * (l.e2 - q * s.e2) / d);
  const Real y = choose(i_first, m_l, m_s);
  const Real f = exp(-2 * half.sin / greater(half.cos, flat * half.sin));
  return {choose(i_first, m_s, m_l), y,
          y * chi * i.cos / (s.eta * l.eta * (1 - f + f * chi * s.cos / s.eta))};
}

// The two-lobe Henyey-Greenstein phase function, of s = sin^2(g / 2).
template <class Real>
HD Real phase_function(Real s, Real b, Real c) {
  const auto lobe = [&](Real away) {
    const Real base = (1 - b) * (1 - b) + 4 * b * away;
    return base * sqrt(base);
  };
  return (1 - b * b) * (c / lobe(s) + (1 - c) / lobe(1 - s));
}

// The shadow-hiding opposition effect, likewise.
template <class Real>
HD Real opposition(Real s, Real h, Real b0) {
  const Real width = h + sqrt(s / (1 - s));
  return choose(value_of(width) > 0, b0 * h / width, Real{});
}

template <class Real>
HD void h_coefficients(Real u, i64 year, Real& p, Real& q) {
  if (year == 1981) {  // (1 + 2u) / (1 + 2 gamma u)
    p = 2 * u / (1 + 2 * u), q = Real{};
    return;
  }
  const Real l = u * log(1 + 1 / u);
  if (year == 1993) {  // 1 / (1 - (1 - gamma) [u r0 + (1 - r0 / 2 - r0 u) l])
    p = l + 0.5f, q = (1.5f * l - u * (1 - l)) / 2;
  } else {  // 1 / (1 - w [u r0 + (1 / 2 - r0 u) l])
    p = l, q = l / 2 - u * (1 - l);
  }
}

HD float h_numerator(i64 year) { return year == 1993 ? 0.5f : 0; }

template <class Real>
HD auto possible(const Real (&given)[kParameters]) {
  const auto within = [&](Parameter parameter, Scalar<Real> limit) {
    return (given[parameter] >= 0) & (given[parameter] < limit);
  };
  return within(kIncidence, 90) & within(kEmergence, 90) & (fabs(given[kAzimuth]) < 1e6f) &
         within(kB, 1) & within(kC, 2) & (given[kC] <= 1) & within(kH, INFINITY) &
         within(kB0, INFINITY) & within(kRoughness, 90);
}

template <class Real>
HD void terms_of(const Real (&given)[kParameters], i64 year, bool radiance, Real (&terms)[kTerms]) {
  const auto i = sincos_pi(given[kIncidence] / 180), e = sincos_pi(given[kEmergence] / 180);
  const Real psi = fabs(given[kAzimuth] - 360 * rint(given[kAzimuth] / 360)) / 180;
  const auto half = sincos_pi(psi / 2);
  const Real gap = sincos_pi((given[kIncidence] - given[kEmergence]) / 360).sin;
  const Real s = gap * gap + half.sin * half.sin * i.sin * e.sin;
  const Roughness<Real> rough = roughen(i, e, psi, half, given[kRoughness]);
  const Real radiance_factor = rough.shadowing * rough.x / (4 * (rough.x + rough.y));
  terms[kK] = radiance ? radiance_factor : radiance_factor / i.cos;
  terms[kA] =
      (1 + opposition(s, given[kH], given[kB0])) * phase_function(s, given[kB], given[kC]) - 1;
  h_coefficients(rough.x, year, terms[kPx], terms[kQx]);
  h_coefficients(rough.y, year, terms[kPy], terms[kQy]);
}

// One pixel's, or one vector of pixels', work: read(array) gives its value in an array [count].
template <bool Gradient, class Real, class T, class Read, class Write>
HD void compute_terms(const HapkeTermsArgs<T>& args, Read read, Write write) {
  Real given[kParameters];
  UNROLL for (int p = 0; p < kParameters; ++p) {
    given[p] = args.maps[p] ? read(args.maps[p]) : splat<Real>(args.constants[p]);
  }
  const Real spoil = possible(given) ? Real{} : splat<Real>(NAN);
  if constexpr (Gradient) {
    Dual<Real> moving[kParameters], terms[kTerms];
    UNROLL for (int p = 0; p < kParameters; ++p)
        moving[p] = {given[p], splat<Real>(p == args.direction)};
    terms_of(moving, args.year, args.radiance, terms);
    Real sum{};
    UNROLL for (int t = 0; t < kTerms; ++t) {
      // A bad pixel that the loss leaves out must not spoil a shared parameter's gradient.
      const Real upstream = read(args.upstream + t * args.count);
      sum += upstream != 0 ? upstream * terms[t].slope + spoil : Real{};
    }
    write(args.out, sum);
  } else {
    Real terms[kTerms];
    terms_of(given, args.year, args.radiance, terms);
    UNROLL for (int t = 0; t < kTerms; ++t) write(args.out + t * args.count, terms[t] + spoil);
  }
}

}  // namespace hsiforge::BACKEND
