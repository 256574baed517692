// One pass of SPICE over the pixels: each one's abundances a on a simplex, summed at once into the
// products from which the next simplex follows. The materials that a pixel held in the last pass
// are nearly always those that it holds now, so they are kept and tried first.
#pragma once

#include "math/least_squares.h"

namespace hsiforge::BACKEND {

constexpr int kPixelsOfASum = 512;

struct SimplexSumsArgs {
  const double* points;  // [1 + dimensions, pixels]: a weight, and then the place x
  // [materials, 1 + dimensions], and then G [materials, materials] as in LeastSquaresArgs. The
  // first takes (1, x) to q.
  const double* simplex;
  double* held;  // [pixels]: the sum of 2^m over the materials that are not 0; changed in place
  double* out;   // [pixels / kPixelsOfASum, materials, dimensions + materials]: of a x' and a a'
  i64 pixels, materials, dimensions;
  ARGUMENTS(points, simplex, held, out, pixels, materials, dimensions)

  HD i64 entries() const { return materials * (dimensions + materials); }
};

void simplex_sums(const SimplexSumsArgs& args, const Launch& launch);

// Calls add(entry, value) for each entry of the sums, but for those below the diagonal of a a'.
template <class Size, class Place, class Add>
HD void add_pixel(const SimplexSumsArgs& args, Size size, Place at, Add add) {
  using Real = decltype(at.load(args.points));
  const int materials = size.materials, dimensions = args.dimensions;
  const SharedEndmembers<Size> problem{size, args.simplex + materials * (1 + dimensions), true};
  const auto coordinate = [&](int d) { return at.load(args.points + (1 + d) * args.pixels); };
  Real q[Size::kRoom], free[Size::kRoom], a[Size::kRoom];
  Real held = greater(at.load(args.held), splat<Real>(1));
  for (int m = materials - 1; m >= 0; --m) {
    const double bit = u64{1} << m;
    free[m] = held >= bit ? splat<Real>(1) : Real{};
    held -= bit * free[m];
    q[m] = splat<Real>(args.simplex[m * (1 + dimensions)]);
  }
  for (int d = 0; d < dimensions; ++d) {
    const Real x = coordinate(d);
    for (int m = 0; m < materials; ++m) q[m] += args.simplex[m * (1 + dimensions) + 1 + d] * x;
  }
  solve_from_guess(problem, q, free, a);

  const Real weight = at.load(args.points);
  held = Real{};
  for (int m = 0; m < materials; ++m) {
    held += a[m] > 0 ? splat<Real>(u64{1} << m) : Real{};
    q[m] = weight * a[m];
    for (int j = m; j < materials; ++j)
      add(m * (dimensions + materials) + dimensions + j, q[m] * a[j]);
  }
  at.store(args.held, held);
  for (int d = 0; d < dimensions; ++d) {
    const Real x = coordinate(d);
    for (int m = 0; m < materials; ++m) add(m * (dimensions + materials) + d, q[m] * x);
  }
}

// The entry that holds the same sum as this one, and is not below the diagonal.
HD int summed_entry(const SimplexSumsArgs& args, int entry) {
  const int dimensions = args.dimensions, width = dimensions + args.materials;
  const int row = entry / width, column = entry % width - dimensions;
  return column >= 0 && column < row ? column * width + dimensions + row : entry;
}

}  // namespace hsiforge::BACKEND
