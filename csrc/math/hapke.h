// Hapke's reflectance of an albedo, its inverse and their gradients, from a pixel's terms.
#pragma once

#include "math/hapke_terms.h"
#include "math/mix.h"

namespace hsiforge::BACKEND {

// Values are [outer, count, inner], and terms [kTerms, count]. Each row of `inner` values is cut
// into pieces of at most kPiece, the unit of work.
constexpr i64 kPiece = 2048;

template <class T>
struct HapkeArgs {
  const T* values;
  const T* terms;
  T* out;
  i64 outer, count, inner, year;
  i64 clip;  // for the inverse
  ARGUMENTS(values, terms, out, outer, count, inner, year, clip)
};

// For grains that differ by band. The terms are those of kGrainsLater.
template <class T>
struct HapkeBandArgs {
  HapkeArgs<T> base;  // `inner` is a multiple of `bands`
  const T* grains;    // [kGrainParameters, bands]
  i64 bands, phase, inverse;
  i64 coherent;  // without it, Bc0 counts as 0
  ARGUMENTS(base, grains, bands, phase, inverse, coherent)
};

template <class T>
struct HapkeGradientArgs {
  HapkeArgs<T> base;  // its values are albedos, and its `out` the gradient in the op's input
  const T* upstream;  // like the values
  T* term_gradients;  // [kTerms, outer, count, pieces of a row]; null if not wanted
  i64 inverse;
  ARGUMENTS(base, upstream, maybe(term_gradients), inverse)
};

template <class T>
struct HapkeMixArgs {
  MixArgs<T> mix;  // its endmembers are albedos
  const T* terms;  // [kTerms, pixels]
  i64 year;
  i64 areal;  // mix the materials' reflectances, and not their albedos
  ARGUMENTS(mix, terms, year, areal)
};

template <class T>
void hapke_reflectance(const HapkeArgs<T>& args, const Launch& launch);
template <class T>
void hapke_albedo(const HapkeArgs<T>& args, const Launch& launch);
template <class T>
void hapke_by_band(const HapkeBandArgs<T>& args, const Launch& launch);
template <class T>
void hapke_gradient(const HapkeGradientArgs<T>& args, const Launch& launch);
template <class T>
void hapke_mix(const HapkeMixArgs<T>& args, const Launch& launch);

// Rounding can lift a mixture of albedos above 1.
template <class Real>
HD Real mixed_albedo(Real sum) {
  return lesser(splat<Real>(1), sum);
}

// The model at one pixel, as a function of d = 1 - sqrt(1 - w). Unlike w, d leaves the model
// rational, with a finite slope at w = 1; unlike sqrt(1 - w), it keeps small albedos precise.
template <class Real>
struct Surface {
  Real k, a, px, qx, py, qy, s;

  // read(array) gives this pixel's value in an array [count].
  template <class T, class Read>
  HD Surface(const T* terms, i64 count, i64 year, Read read)
      : k(read(terms + kK * count)),
        a(read(terms + kA * count)),
        px(read(terms + kPx * count)),
        qx(read(terms + kQx * count)),
        py(read(terms + kPy * count)),
        qy(read(terms + kQy * count)),
        s(splat<Real>(h_numerator(year))) {}

  // H(x) H(y) = top^2 / (x y), with the derivatives of its parts.
  struct Parts {
    Real top, x, y, x_slope, y_slope;
  };

  HD Parts parts(Real d) const {
    const Real x_rate = qx * d - px, y_rate = qy * d - py;
    return {1 - s * d, 1 + x_rate * d, 1 + y_rate * d, x_rate + qx * d, y_rate + qy * d};
  }

  // H(x) H(y). `Simple` promises the H of 1981, in which s and q are 0.
  template <bool Simple = false>
  HD Real product(Real d) const {
    if constexpr (Simple) return 1 / ((1 - px * d) * (1 - py * d));
    const Parts h = parts(d);
    return h.top * h.top / (h.x * h.y);
  }

  // With another K and A, such as a band's own.
  template <bool Simple = false>
  HD Real reflectance(Real w, Real own_k, Real own_a) const {
    return w >= 0 ? own_k * w * (own_a + product<Simple>(1 - sqrt(1 - w))) : splat<Real>(NAN);
  }

  template <bool Simple = false>
  HD Real reflectance(Real w) const {
    return reflectance<Simple>(w, k, a);
  }

  // R / K and its derivative in d, both times `scale`, which spares a division.
  struct Scaled {
    Real value, slope, scale;
  };

  HD Scaled scaled(Real d) const {
    const Parts h = parts(d);
    const Real w = d * (2 - d), bottom = h.x * h.y;
    const Real sum = (a * bottom + h.top * h.top) * bottom;
    const Real fall = h.top * (2 * s * bottom + h.top * (h.x_slope * h.y + h.x * h.y_slope));
    return {w * sum, (2 - 2 * d) * sum - w * fall, bottom * bottom};
  }

  // The gradient in the op's input, adding that in each term to `sums`. The inverse's follows from
  // the implicit function theorem. Where `upstream` is 0 so are these, even at a NaN or at w = 1.
  HD Real gradient(Real w, Real upstream, bool inverse, Real (&sums)[kTerms]) const {
    const Real gamma = w >= 0 ? sqrt(1 - w) : splat<Real>(NAN), d = 1 - gamma;
    const Scaled f = scaled(d);
    const Real rise = k * f.slope, run = 2 * gamma * f.scale;  // dR / dw
    const Real own = upstream * (inverse ? run / rise : rise / run),
               weight = inverse ? -own : upstream;
    const Parts h = parts(d);
    const Real both = product(d), in_a = weight * k * w;
    const Real in_px = in_a * both * d / h.x, in_py = in_a * both * d / h.y;
    const Real parts[kTerms] = {
        weight * w * (a + both), in_a, in_px, -in_px * d, in_py, -in_py * d};
    UNROLL for (int t = 0; t < kTerms; ++t) sums[t] += upstream != 0 ? parts[t] : Real{};
    return upstream != 0 ? own : Real{};
  }
};

// One band's, or one vector of bands': read(row) gives its value in a row [bands].
template <class Real, class T, class Read>
HD Grains<Real> grains_of(const HapkeBandArgs<T>& args, Read read) {
  Real given[kGrainParameters];
  UNROLL for (int p = 0; p < kGrainParameters; ++p) given[p] = read(args.grains + p * args.bands);
  given[kB] = possible_grains(given, args.phase) ? given[kB] : splat<Real>(NAN);
  return {given, args.phase};
}

constexpr int kFewestNewtonSteps = 2, kMostNewtonSteps = 50;

// One value on its way from reflectance to albedo.
template <class Real>
struct Root {
  Real target;  // R / K; NaN where there is no solution
  Real a, d;
  Real step;  // the size of the last one

  // The error left after a step is about its square.
  static constexpr Scalar<Real> kSettled = sizeof(Scalar<Real>) == 4 ? 5e-4 : 1e-8;

  HD auto moving() const { return step > kSettled; }
  HD Real settled_albedo() const { return lesser(splat<Real>(1), d * (2 - d)); }
  HD Real albedo() const { return step <= kSettled ? settled_albedo() : splat<Real>(NAN); }
};

// Newton's method in d, on the model with its denominator cleared: a polynomial of degree 6, or of
// 4 if it is `Simple`. It starts from the root of a model whose 1 / (A + H(x) H(y)) is the parabola
// through d = 0, 1/2 and 1, which for isotropic scattering and the H of 1981 is the model itself.
template <class Real, bool Simple = false>
struct Inverse {
  static constexpr int kDegree = Simple ? 2 : 4;
  Real s, middle, end;      // H(x) H(y) at d = 1/2 and 1
  Real below[kDegree + 1];  // the coefficients of its denominator

  HD explicit Inverse(const Surface<Real>& surface)
      : s(surface.s),
        middle(surface.template product<Simple>(splat<Real>(0.5))),
        end(surface.template product<Simple>(splat<Real>(1))) {
    const Real px = surface.px, qx = surface.qx, py = surface.py, qy = surface.qy;
    const Real all[5] = {splat<Real>(1), -px - py, px * py + qx + qy, -px * qy - py * qx, qx * qy};
    UNROLL for (int i = 0; i <= kDegree; ++i) below[i] = all[i];
  }

  // What depends on A, which may differ by band.
  struct Guide {
    Real a, highest, constant, linear, square;
  };

  HD Guide guide(Real a) const {
    // A phase function can be negative, and the parabola must not be.
    const auto at = [&](Real product) {
      return rough_reciprocal(greater(a + product, splat<Real>(1e-3)));
    };
    const Real first = at(splat<Real>(1)), last = at(end);
    const Real square = 2 * (first + last) - 4 * at(middle);
    return {a, a + end, first, (last - first - square) / 2, square};
  }

  // The target for R / K, where `highest` is that of w = 1.
  HD static Real target(Real wanted, Real highest, bool clip) {
    // Rounding in the terms must not put the reflectance of w = 1 out of reach.
    constexpr Scalar<Real> slack = sizeof(Scalar<Real>) == 4 ? 1 + 1e-5 : 1 + 1e-12;
    const Real u = clamp(wanted, Real{}, highest);
    return clip ? u : (wanted >= 0) & (wanted <= highest * slack) ? u : splat<Real>(NAN);
  }

  HD static Real start(const Guide& guide, Real u) {
    const Real half_b = 1 - u * guide.linear, c = u * guide.constant;
    const Real root = rough_sqrt(half_b * half_b - (1 + u * guide.square) * c);
    return clamp(c * rough_reciprocal(half_b + root), Real{}, splat<Real>(1));
  }

  // The first steps, which every value takes, are on the polynomial. The few values that need more
  // take them on the ratio, which is dearer but converges from anywhere; a settled lane then stays,
  // so that a value does not depend on its neighbours in a vector.
  HD void advance(Root<Real>& root, bool first) const {
    const Real from = root.d, w = from * (2 - from), top = Simple ? splat<Real>(1) : 1 - s * from;
    const Dual<Real> bottom = denominator(from);
    const Real above = root.a * bottom.value + top * top;
    const Real gap = w * above - root.target * bottom.value;
    Real slope = (2 - 2 * from) * above + (w * root.a - root.target) * bottom.slope;
    if constexpr (!Simple) slope -= 2 * s * top * w;
    if (first) {
      const Real step = gap * rough_reciprocal(slope);
      root.d = clamp(from - step, Real{}, splat<Real>(1)), root.step = fabs(step);
      return;
    }
    // The model falls only where it is negative, and the root then lies above.
    const Real rise = slope * bottom.value - gap * bottom.slope;
    const Real aim = rise <= 0 ? splat<Real>(1) : from - gap * bottom.value / rise;
    const Real d = clamp(aim, Real{}, splat<Real>(1));
    const auto moving = root.moving();
    // Near d = 1 the model can be so flat that rounding keeps d moving, though the albedo is still.
    const Real size = fabs(d - from) * lesser(splat<Real>(1), 50 * (2 - d - from));
    root.d = moving ? d : from, root.step = moving ? size : root.step;
  }

  HD Dual<Real> denominator(Real d) const {
    Real value = below[kDegree] * d + below[kDegree - 1], slope = below[kDegree];
    UNROLL for (int i = kDegree - 2; i >= 0; --i) slope = slope * d + value,
                                                  value = value * d + below[i];
    return {value, slope};
  }
};

// Calls body.operator()<Simple>().
template <class Body>
void with_h_function(i64 year, Body body) {
  year == 1981 ? body.template operator()<true>() : body.template operator()<false>();
}

}  // namespace hsiforge::BACKEND
