// Holds each pixel's endmembers between 0 and a ceiling, so that their mixture is the old one held
// likewise. What one material loses at a bound, the others in the pixel make up.
#pragma once

#include "math/real.h"

namespace hsiforge::BACKEND {

struct ConfineArgs {
  float* endmembers;        // [pixels, materials, bands], changed in place
  const float* abundances;  // [pixels, materials]
  i64 pixels, materials, bands;
  double ceiling;
  ARGUMENTS(endmembers, abundances, pixels, materials, bands, ceiling)
};

void confine(const ConfineArgs& args, const Launch& launch);

// `get(m)` and `set(m, value)` reach some bands of material m of the pixel.
template <class Real, class Get, class Set>
HD void confine_bands(const ConfineArgs& args, i64 pixel, Get get, Set set) {
  const float* abundances = args.abundances + pixel * args.materials;
  const Real zero{}, ceiling = splat<Real>(args.ceiling);
  Real gap{}, held{}, room{}, excess{};
  for (int m = 0; m < args.materials; ++m) {
    const Real value = get(m), inside = clamp(value, zero, ceiling);
    gap += abundances[m] * (value - inside), excess += fabs(value - inside);
    held += abundances[m] * inside, room += abundances[m] * (ceiling - inside);
  }
  if (!any(excess > 0)) return;
  const Real up = gap > 0 ? lesser(gap / room, zero + 1) : zero;
  const Real down = gap < 0 ? greater(gap / held, zero - 1) : zero;
  for (int m = 0; m < args.materials; ++m) {
    const Real inside = clamp(get(m), zero, ceiling);
    set(m, abundances[m] > 0 ? inside + up * (ceiling - inside) + down * inside : inside);
  }
}

}  // namespace hsiforge::BACKEND
