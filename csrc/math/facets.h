// The angles at which the Sun and the sensor see each pixel's piece of ground, and its light.
#pragma once

#include "math/dual.h"
#include "math/ground.h"

namespace hsiforge::BACKEND {

// All outputs are [count, rows, width], and any may be null.
template <class T>
struct FacetsArgs {
  Ground<T> ground;
  const bool* hidden;  // [hidden_maps, 2, height, width], as `shadows` gives it; null for none
  T* angles[3];        // incidence, emergence and azimuth, in degrees
  bool *lit, *sunlit;  // the first is also seen
  T *direct, *sky;     // over what level, open ground gets; 0 where the sensor cannot see
  // [2, 3, count, rows, width]: the angles' derivatives by the difference between the neighbouring
  // heights along each axis.
  T* partials;
  i64 hidden_maps, count, first_row, rows;
  double grazing;  // the angle from which a ray misses the ground
  ARGUMENTS(ground, maybe(hidden), maybe(angles), maybe(lit), maybe(sunlit), maybe(direct),
            maybe(sky), maybe(partials), hidden_maps, count, first_row, rows, grazing)
};

template <class T>
void facets(const FacetsArgs<T>& args, const Launch& launch);

// In degrees from 0 to 180, from a sine that is not negative; 0 where both vanish.
template <class Real>
HD Real angle_of(Real sine, Real cosine) {
  using T = Scalar<Real>;
  const Real low = lesser(sine, fabs(cosine)), high = greater(sine, fabs(cosine));
  // Counted from 0 or from 45 degrees, whichever is nearer, so that the series is short.
  const auto far = low > high * T(std::numbers::sqrt2 - 1);
  const Real t = (far ? low - high : low) / greater(splat<Real>(1e-30), far ? low + high : high);
  Real sum{};
  UNROLL for (int k = sizeof(T) == 4 ? 8 : 20; k >= 0; --k) {
    sum = T(180 / std::numbers::pi / (2 * k + 1)) - t * t * sum;
  }
  const Real least = (far ? splat<Real>(45) : Real{}) + t * sum;
  const Real acute = sine > fabs(cosine) ? 90 - least : least;
  return cosine < 0 ? 180 - acute : acute;
}

template <class Real>
HD Dual<Real> angle_of(Dual<Real> sine, Dual<Real> cosine) {
  const Real squared = sine.value * sine.value + cosine.value * cosine.value;
  const Real turn = (cosine.value * sine.slope - sine.value * cosine.slope) / squared;
  return {angle_of(sine.value, cosine.value),
          squared == 0 ? Real{} : turn * splat<Real>(180 / std::numbers::pi)};
}

template <class Real>
struct Direction {
  Real y, x, z;

  HD Real dot(const Direction& b) const { return y * b.y + x * b.x + z * b.z; }
  HD Direction cross(const Direction& b) const {
    return {x * b.z - z * b.x, z * b.y - y * b.z, y * b.x - x * b.y};
  }
};

template <class Real>
struct Facet {
  Real angles[3], cos_incidence, cos_slope;
};

// One row of the output. A Place is the pixels that a thread takes at once: it has their `columns`,
// loads `shifted` heights with the edge continued, and loads and stores values and flags.
template <class T>
struct FacetRow {
  const FacetsArgs<T>& args;
  const T *above, *heights, *below;
  const bool* hidden;
  i64 start;
  Direction<T> sun, view, normal_to_both;
  T per_row, per_column;  // from differences to slopes

  HD FacetRow(const FacetsArgs<T>& args, i64 row) : args(args), start(row * args.ground.width) {
    const Ground<T>& ground = args.ground;
    const i64 n = row / args.rows, y = args.first_row + row - n * args.rows, width = ground.width;
    const bool has_above = y > 0, has_below = y + 1 < ground.height;
    heights = ground.map(n) + y * width;
    above = heights - has_above * width, below = heights + has_below * width;
    hidden = args.hidden;
    if (hidden) hidden += ((args.hidden_maps > 1 ? 2 * n : 0) * ground.height + y) * width;
    const double *s = ground.ray(n, 0), *v = ground.ray(n, 1);
    const Direction<double> both = Direction<double>{s[0], s[1], s[2]}.cross({v[0], v[1], v[2]});
    sun = {T(s[0]), T(s[1]), T(s[2])}, view = {T(v[0]), T(v[1]), T(v[2])};
    normal_to_both = {T(both.y), T(both.x), T(both.z)};
    per_row = T(has_above && has_below ? 0.5 : 1) / T(ground.step(n, y, 0));
    per_column = 1 / T(ground.step(n, y, 1));
  }

  // `one` is NaN where the pixel's own height is unknown.
  template <class Real>
  HD Facet<Real> facet(Real slope_y, Real slope_x, Real one) const {
    const auto spread = [](const Direction<T>& d) {
      return Direction<Real>{d.y - Real{}, d.x - Real{}, d.z - Real{}};
    };
    const Real up = one / sqrt(slope_y * slope_y + slope_x * slope_x + one);
    const Direction<Real> normal{-slope_y * up, -slope_x * up, up};
    const Direction<Real> s = normal.cross(spread(sun)), v = normal.cross(spread(view));
    const Real cos_incidence = normal.dot(spread(sun));
    return {{angle_of(sqrt(s.dot(s)), cos_incidence),
             angle_of(sqrt(v.dot(v)), normal.dot(spread(view))),
             angle_of(fabs(normal.dot(spread(normal_to_both))), s.dot(v))},
            cos_incidence,
            up};
  }

  template <bool Partials, class Place>
  HD void write(Place at) const {
    using Real = decltype(at.load(heights));
    const auto at_edge = (at.columns() == 0) | (at.columns() == T(args.ground.width - 1));
    const Real across = at_edge ? splat<Real>(per_column) : splat<Real>(per_column / 2);
    const Real slope_y = (at.load(below) - at.load(above)) * per_row;
    const Real slope_x = (at.shifted(1) - at.shifted(-1)) * across, one = at.load(heights) * 0 + 1;
    if constexpr (Partials) {
      NO_UNROLL for (int axis = 0; axis < 2; ++axis) {
        const auto own = facet<Dual<Real>>({slope_y, splat<Real>(axis ? 0 : per_row)},
                                           {slope_x, axis ? across : Real{}}, {one, Real{}});
        const i64 size = args.count * args.rows * args.ground.width;
        UNROLL for (int i = 0; i < 3; ++i) {
          at.store(args.partials + (3 * axis + i) * size + start, own.angles[i].slope);
        }
      }
    } else {
      const Facet<Real> own = facet(slope_y, slope_x, one);
      auto sunlit = own.angles[0] < T(args.grazing), seen = own.angles[1] < T(args.grazing);
      if (hidden) {
        sunlit &= at.load_flags(hidden) == 0;
        seen &= at.load_flags(hidden + args.ground.height * args.ground.width) == 0;
      }
      UNROLL for (int i = 0; i < 3; ++i) {
        if (args.angles[i]) at.store(args.angles[i] + start, own.angles[i]);
      }
      if (args.lit) at.store_flags(args.lit + start, sunlit & seen);
      if (args.sunlit) at.store_flags(args.sunlit + start, sunlit);
      if (args.direct)
        at.store(args.direct + start, sunlit & seen ? own.cos_incidence / sun.z : Real{});
      if (args.sky) at.store(args.sky + start, seen ? (1 + own.cos_slope) / 2 : Real{});
    }
  }
};

}  // namespace hsiforge::BACKEND
