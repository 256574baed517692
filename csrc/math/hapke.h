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

  // A + H(x) H(y)
  HD Real bracket(Real d) const {
    const Parts h = parts(d);
    return a + h.top * h.top / (h.x * h.y);
  }

  HD Real reflectance(Real w) const {
    return w >= 0 ? k * w * bracket(1 - sqrt(1 - w)) : splat<Real>(NAN);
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
    const Real product = h.top * h.top / (h.x * h.y), in_a = weight * k * w;
    const Real in_px = in_a * product * d / h.x, in_py = in_a * product * d / h.y;
    const Real parts[kTerms] = {
        weight * w * (a + product), in_a, in_px, -in_px * d, in_py, -in_py * d};
    UNROLL for (int t = 0; t < kTerms; ++t) sums[t] += upstream != 0 ? parts[t] : Real{};
    return upstream != 0 ? own : Real{};
  }
};

constexpr int kFewestNewtonSteps = 2, kMostNewtonSteps = 50;

// One value on its way from reflectance to albedo.
template <class Real>
struct Root {
  Real target;  // R / K; NaN where there is no solution
  Real d;
  Real step;  // the size of the last one

  // The error left after a step is about its square.
  static constexpr Scalar<Real> kSettled = sizeof(Scalar<Real>) == 4 ? 5e-4 : 1e-8;

  HD auto moving() const { return step > kSettled; }
  HD Real albedo() const {
    return step <= kSettled ? lesser(splat<Real>(1), d * (2 - d)) : splat<Real>(NAN);
  }
};

// Newton's method in d, on the model with its denominator cleared: a polynomial of degree 6, or of
// 4 for the H of 1981, which `Degree` may promise. It starts from the exact root of a model whose
// 1 / bracket is the parabola through d = 0, 1/2 and 1, which for isotropic scattering and that H
// is the model itself.
template <class Real, int Degree = 6>
struct Inverse {
  Real inverse_k, highest, constant, linear, square;
  Real above[Degree + 1], below[Degree - 1];  // the coefficients of R / K = above(d) / below(d)

  HD explicit Inverse(const Surface<Real>& surface) : inverse_k(1 / surface.k) {
    const auto& [k, a, px, qx, py, qy, s] = surface;
    const Real one = splat<Real>(1), top[5] = {one, -2 * s, s * s};
    const Real bottom[5] = {one, -px - py, px * py + qx + qy, -px * qy - py * qx, qx * qy};
    above[0] = above[1] = Real{};
    UNROLL for (int i = 0; i < Degree - 1; ++i) {  // times w = 2 d - d^2
      const Real bracket = a * bottom[i] + top[i];
      below[i] = bottom[i], above[i + 1] += 2 * bracket, above[i + 2] = -bracket;
    }
    highest = surface.bracket(one);
    const Real middle = 1 / surface.bracket(splat<Real>(0.5)), end = 1 / highest;
    constant = 1 / (a + 1);
    square = 2 * (constant + end) - 4 * middle;
    linear = (end - constant - square) / 2;
  }

  HD Root<Real> start(Real reflectance, bool clip) const {
    // Rounding in the terms must not put the reflectance of w = 1 out of reach.
    constexpr Scalar<Real> slack = sizeof(Scalar<Real>) == 4 ? 1 + 1e-5 : 1 + 1e-12;
    const Real wanted = reflectance * inverse_k;
    Real u = clamp(wanted, Real{}, highest);
    if (!clip) u = (wanted >= 0) & (wanted <= highest * slack) ? u : splat<Real>(NAN);
    const Real half_b = 1 - u * linear, c = u * constant;
    const Real root = sqrt(greater(half_b * half_b - (1 + u * square) * c, Real{}));
    return {u, clamp(c / (half_b + root), Real{}, splat<Real>(1)), splat<Real>(1)};
  }

  // The first steps, which every value takes, are on the polynomial. The few values that need more
  // take them on the ratio, which is dearer but converges from anywhere; a settled lane then stays,
  // so that a value does not depend on its neighbours in a vector.
  HD void advance(Root<Real>& root, bool first) const {
    const auto gap = with_slope<Degree>(root.d, [&](int i) {
      return i == 0 ? -root.target : i < Degree - 1 ? above[i] - root.target * below[i] : above[i];
    });
    const auto bottom = with_slope<Degree - 2>(root.d, [&](int i) { return below[i]; });
    const Real step =
        first ? gap.value / gap.slope
              : gap.value * bottom.value / (gap.slope * bottom.value - gap.value * bottom.slope);
    const Real d = clamp(root.d - step, Real{}, splat<Real>(1));
    const auto moving = root.moving();
    // Near d = 1 the model can be so flat that rounding keeps d moving, though the albedo is still.
    const Real size = fabs(d - root.d) * lesser(splat<Real>(1), 50 * (2 - d - root.d));
    root.d = first ? d : moving ? d : root.d;
    root.step = first ? fabs(step) : moving ? size : root.step;
  }

  template <int Top, class Coefficient>
  HD static Dual<Real> with_slope(Real d, Coefficient coefficient) {
    Real value = coefficient(Top) * d + coefficient(Top - 1), slope = coefficient(Top);
    UNROLL for (int i = Top - 2; i >= 0; --i) slope = slope * d + value,
                                              value = value * d + coefficient(i);
    return {value, slope};
  }
};

}  // namespace hsiforge::BACKEND
