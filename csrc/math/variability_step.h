// A step of ELMM or PLMM on the abundances and scales, given each pixel's own endmembers.
//
// For abundances a and scales p, the endmembers that minimise |y - a'S|^2 + t |S - pM|^2 are
// S = pM + w r', with r = y - (ap)'M and w = a / (t + a'a). So all their products follow from My,
// y'y and MM', and no step goes through the bands.
#pragma once

#include "math/edges.h"
#include "math/least_squares.h"

namespace hsiforge::BACKEND {

struct VariabilityStepArgs {
  const double* products;  // My [rows, columns, materials]
  const double* squares;   // y'y [rows, columns]
  const double* gram;      // MM' [materials, materials], with no entry much above 1
  const double* anchor;    // the a and, if `scaled`, then the p that S is made from; else p is 1
  const double* state;     // likewise, as the last step left them
  double* out;             // likewise; the first and last rows are not written
  Edges<double> edges;     // of the abundances; it has a map for each material
  i64 scaled;
  double tightness, smoothness;  // t, and the weight of the scales' squared differences
  ARGUMENTS(products, squares, gram, anchor, state, out, edges, scaled, tightness, smoothness)
};

void variability_step(const VariabilityStepArgs& args, const Launch& launch);

// The abundances' problem.
template <class Real, class Size>
struct OwnEndmembers : Size {
  using Size::kRoom, Size::materials;
  static constexpr bool sum_to_one = true;
  const double* shared;
  double damping;
  Real scale[kRoom], weight[kRoom], cross[kRoom];

  // Adding 1 changes nothing where the sum is fixed, and makes the matrix definite.
  HD Real gram_at(int i, int j) const {
    return scale[i] * scale[j] * shared[i * materials + j] + cross[i] * weight[j] +
           cross[j] * weight[i] + (i == j ? 1 + damping : 1);
  }
};

template <class Size, class Place>
HD void step_pixel(const VariabilityStepArgs& args, Size count, Place at) {
  using Real = decltype(at.load(args.state));
  const Edges<double>& edges = args.edges;
  OwnEndmembers<Real, Size> own;
  own.materials = count.materials;
  const int materials = own.materials;
  const i64 size = edges.size();
  const Real one = splat<Real>(1), usable = at.load(edges.usable);
  // The flows converge if the abundances are held back by their step times 8, the most that
  // differences magnify a map's square.
  own.shared = args.gram, own.damping = 8 * edges.step;

  Real amount[own.kRoom], along[own.kRoom], q[own.kRoom], old[own.kRoom], shares[own.kRoom];
  Real spread = splat<Real>(args.tightness);
  for (int m = 0; m < materials; ++m) {
    own.weight[m] = at.load(args.anchor + m * size);
    own.scale[m] = args.scaled ? at.load(args.anchor + (materials + m) * size) : one;
    amount[m] = own.weight[m] * own.scale[m], spread += own.weight[m] * own.weight[m];
  }
  Real with_pixel = at.load(args.squares), with_model{};  // r'y and r'(y - r)
  for (int m = 0; m < materials; ++m) {
    along[m] = q[m] = at.load(args.products + m, materials);
    for (int j = 0; j < materials; ++j) along[m] -= args.gram[m * materials + j] * amount[j];
    with_pixel -= amount[m] * q[m], with_model += amount[m] * along[m];
  }
  const Real inverse = 1 / spread, half_square = (with_pixel - with_model) * 0.5;
  for (int m = 0; m < materials; ++m) {
    own.weight[m] *= inverse;
    own.cross[m] = own.scale[m] * along[m] + own.weight[m] * half_square;
    old[m] = at.load(args.state + m * size);
    q[m] =
        own.scale[m] * q[m] + own.weight[m] * with_pixel + own.damping * old[m] + edges.pull(at, m);
  }
  old[0] = usable != 0 ? old[0] : one;  // a start needs a material
  solve_from_guess(own, q, old, shares);
  for (int m = 0; m < materials; ++m)
    at.store(args.out + m * size, usable != 0 ? shares[m] : Real{});
  if (!args.scaled) return;

  // A Jacobi step of the scales, towards S and their neighbours.
  const i64 shifts[] = {-1, 1, -edges.columns, edges.columns};
  Real links[4], linked{};
  UNROLL for (int side = 0; side < 4; ++side) {
    linked += links[side] = args.smoothness * at.load(edges.usable + shifts[side]);
  }
  for (int m = 0; m < materials; ++m) {
    const double square = args.gram[m * materials + m];
    const i64 start = (materials + m) * size;
    Real sum = args.tightness * (own.scale[m] * square + own.weight[m] * along[m]);
    UNROLL for (int side = 0; side < 4; ++side) {
      sum += links[side] * at.load(args.state + start + shifts[side]);
    }
    const Real total = args.tightness * square + linked;
    const Real scale = total > 0 ? greater(sum / total, Real{}) : own.scale[m];
    at.store(args.out + start, usable != 0 ? scale : Real{});
  }
}

}  // namespace hsiforge::BACKEND
