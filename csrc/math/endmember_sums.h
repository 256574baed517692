// The sums over pixels that PLMM's shared endmembers follow from, in one pass through the cube.
//
// A pixel's perturbation was made from the abundances b, as in variability_step.h. With the new
// ones a, it explains the part e = a'b / (t + b'b) of the residual y - b'M.
#pragma once

#include "math/real.h"

namespace hsiforge::BACKEND {

template <class T>
struct EndmemberSumsArgs {
  const T* spectra;      // y [pixels, bands]
  const double* anchor;  // b [materials, pixels]
  const double* shares;  // a [materials, pixels]
  double* out;  // [pieces, materials, columns()], zero at first: (1 - e) a y', e a b' and a a'
  i64 pixels, materials, bands, pieces;
  double tightness;  // t
  ARGUMENTS(spectra, anchor, shares, out, pixels, materials, bands, pieces, tightness)

  HD i64 columns() const { return bands + 2 * materials; }
  HD i64 first_pixel(i64 piece) const { return lesser(pixels, piece * divide_up(pixels, pieces)); }

  template <class Place>
  HD auto explained(Place at) const {
    using Real = decltype(at.load(anchor));
    Real along{}, spread = splat<Real>(tightness);
    for (i64 m = 0; m < materials; ++m) {
      const Real old = at.load(anchor + m * pixels);
      along += old * at.load(shares + m * pixels), spread += old * old;
    }
    return along / spread;
  }
};

template <class T>
void endmember_sums(const EndmemberSumsArgs<T>& args, const Launch& launch);

}  // namespace hsiforge::BACKEND
