// What Hapke's model takes from geometry and photometry, none of which depends on the albedo w:
//
//   R = K w [A + H(x / k) H(y / k)]
//   A = (1 + B) P - 1      K = k (1 + Bc0 Bc) S x / (4 cos i (x + y))
//
// docs/hapke-model.md states the model in full. With d = 1 - sqrt(1 - w), all three H functions are
//
//   H(u) = (1 - s d) / (1 - p d + q d^2)
//
// where p and q depend on u, and s is 1/2 for that of 1993 and else 0.
#pragma once

#include "math/hapke_grains.h"

namespace hsiforge::BACKEND {

// The grains' parameters follow these.
enum Parameter { kIncidence, kEmergence, kAzimuth, kRoughness, kPorosity, kGrains };
constexpr int kAngles = kRoughness, kParameters = int{kGrains} + kGrainParameters;
enum Term { kK, kA, kPx, kQx, kPy, kQy, kTerms };

// In place of a phase function, for grains that differ by band: the term A is then sin^2(g / 2).
constexpr i64 kGrainsLater = -1;

struct Variant {
  i64 year, phase, radiance;
  ARGUMENTS(year, phase, radiance)
};

template <class T>
struct HapkeTermsArgs {
  T* out;                      // [kTerms, count], or with `upstream` the gradient [count]
  const T* upstream;           // [kTerms, count]; null for the terms themselves
  const T* maps[kParameters];  // each [count], or null for its constant
  double constants[kParameters];
  i64 count;
  Variant variant;
  i64 direction;  // the parameter of the gradient
  ARGUMENTS(out, maybe(upstream), maybe(maps), constants, count, variant, direction)
};

// For mixtures, whose photometry is the mean of their materials'. Unlit pixels' terms are 0.
template <class T>
struct HapkeMixedTermsArgs {
  T* out;                    // [kTerms, scenes, pixels]
  const T* shares;           // [scenes, pixels, materials]
  const T* table;            // [kParameters - kAngles, tables, materials]
  const T* angles[kAngles];  // each [scenes, pixels]
  const bool* lit;           // likewise
  i64 scenes, pixels, materials;
  i64 tables;  // one for each scene, or for all
  Variant variant;
  ARGUMENTS(out, shares, table, angles, lit, scenes, pixels, materials, tables, variant)
};

template <class T>
void hapke_terms(const HapkeTermsArgs<T>& args, const Launch& launch);
template <class T>
void hapke_mixed_terms(const HapkeMixedTermsArgs<T>& args, const Launch& launch);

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

// 0, or NaN where the model has no value.
template <class Real>
HD Real spoil_of(const Real (&given)[kParameters], i64 phase) {
  const auto possible = within(given[kIncidence], 0, 90) & within(given[kEmergence], 0, 90) &
                        (fabs(given[kAzimuth]) < 1e6f) & within(given[kRoughness], 0, 90) &
                        within(given[kPorosity], 1, INFINITY) &
                        possible_grains(given + kGrains, phase);
  return possible ? Real{} : splat<Real>(NAN);
}

// Without `coherent`, Bc0 must be 0.
template <class Real>
HD void terms_of(const Real (&given)[kParameters], Variant variant, bool coherent,
                 Real (&terms)[kTerms]) {
  const auto i = sincos_pi(given[kIncidence] / 180), e = sincos_pi(given[kEmergence] / 180);
  const Real psi = fabs(given[kAzimuth] - 360 * rint(given[kAzimuth] / 360)) / 180;
  const auto half = sincos_pi(psi / 2);
  const Real gap = sincos_pi((given[kIncidence] - given[kEmergence]) / 360).sin;
  const PhaseAngle<Real> g(gap * gap + half.sin * half.sin * i.sin * e.sin);
  const Roughness<Real> rough = roughen(i, e, psi, half, given[kRoughness]);
  const Grains<Real> grains(given + kGrains, variant.phase);
  const Real k = given[kPorosity], inverse_k = 1 / k, below = 4 * (rough.x + rough.y);
  terms[kK] = k * rough.shadowing * rough.x / (variant.radiance ? below : below * i.cos);
  if (coherent) terms[kK] = terms[kK] * grains.coherence(g);
  terms[kA] = variant.phase == kGrainsLater ? g.near : grains.excess(g, variant.phase);
  h_coefficients(rough.x * inverse_k, variant.year, terms[kPx], terms[kQx]);
  h_coefficients(rough.y * inverse_k, variant.year, terms[kPy], terms[kQy]);
}

template <class Real>
HD void checked_terms(const Real (&given)[kParameters], Variant variant, Real (&terms)[kTerms]) {
  const Real spoil = spoil_of(given, variant.phase);
  terms_of(given, variant, any(given[int{kGrains} + kBc0] != 0), terms);
  UNROLL for (int t = 0; t < kTerms; ++t) terms[t] += spoil;
}

// One pixel's, or one vector of pixels', work: read(array) gives its value in an array [count].
template <bool Gradient, class Real, class T, class Read, class Write>
HD void compute_terms(const HapkeTermsArgs<T>& args, Read read, Write write) {
  Real given[kParameters];
  UNROLL for (int p = 0; p < kParameters; ++p) {
    given[p] = args.maps[p] ? read(args.maps[p]) : splat<Real>(args.constants[p]);
  }
  if constexpr (Gradient) {
    const Real spoil = spoil_of(given, args.variant.phase);
    Dual<Real> moving[kParameters], terms[kTerms];
    UNROLL for (int p = 0; p < kParameters; ++p)
        moving[p] = {given[p], splat<Real>(p == args.direction)};
    constexpr int bc0 = int{kGrains} + kBc0;
    terms_of(moving, args.variant, args.maps[bc0] || args.constants[bc0] != 0, terms);
    Real sum{};
    UNROLL for (int t = 0; t < kTerms; ++t) {
      // A bad pixel that the loss leaves out must not spoil a shared parameter's gradient.
      const Real upstream = read(args.upstream + t * args.count);
      sum += upstream != 0 ? upstream * terms[t].slope + spoil : Real{};
    }
    write(args.out, sum);
  } else {
    Real terms[kTerms];
    checked_terms(given, args.variant, terms);
    UNROLL for (int t = 0; t < kTerms; ++t) write(args.out + t * args.count, terms[t]);
  }
}

// Likewise in one scene: read(array) is for an array [scenes, pixels], and share(m) for a material.
template <class Real, class T, class Read, class Share>
HD void compute_mixed_terms(const HapkeMixedTermsArgs<T>& args, i64 scene, Read read, Share share,
                            Real (&terms)[kTerms]) {
  constexpr int kMeans = kParameters - kAngles;
  const T* table = args.table + (args.tables > 1 ? scene * args.materials : 0);
  Real given[kParameters] = {};
  T least[kMeans] = {}, most[kMeans] = {};
  for (i64 m = 0; m < args.materials; ++m) {
    const Real own = share(m);
    UNROLL for (int p = 0; p < kMeans; ++p) {
      const T value = table[p * args.tables * args.materials + m];
      given[kAngles + p] += own * value;
      least[p] = m ? lesser(least[p], value) : value, most[p] = m ? greater(most[p], value) : value;
    }
  }
  // Rounding must not carry a mean out of its range, nor change what all materials share.
  UNROLL for (int p = 0; p < kMeans; ++p) {
    given[kAngles + p] = clamp(given[kAngles + p], splat<Real>(least[p]), splat<Real>(most[p]));
  }
  UNROLL for (int p = 0; p < kAngles; ++p) given[p] = read(args.angles[p]);
  checked_terms(given, args.variant, terms);
}

}  // namespace hsiforge::BACKEND
