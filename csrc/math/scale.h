// The learned brightness of each material as a function of a pixel's abundances.
#pragma once

#include "math/real.h"

namespace hsiforge::BACKEND {

struct ScaleArgs {
  const float* abundances;  // [pixels, materials]
  const float* control;     // [materials, materials, materials], symmetric in the last two
  const float* warp;        // [materials], positive
  float* out;               // [pixels, materials]
  i64 pixels, materials;
  ARGUMENTS(abundances, control, warp, out, pixels, materials)
};

void scale(const ScaleArgs& args, const Launch& launch);

// A rational quadratic Bézier patch over the simplex. With t the warped abundances, which sum to 1,
// a scale is the sum of t_i t_j control[material, i, j]: a weighted mean of the control values, so
// it is smooth and stays between them on any mixture. `share(i)` is a reference to the
// abundance of material i, which this replaces.
template <class Real, class Share, class Emit>
HD void scales_of(const ScaleArgs& args, Share share, Emit emit) {
  const int materials = args.materials;
  Real total{};
  for (int i = 0; i < materials; ++i) total += share(i) *= args.warp[i];
  const Real norm = 1 / (total * total);
  // Four materials at a time, whose sums share each product and do not wait for one another.
  for (int first = 0; first < materials; first += 4) {
    const float* patches[4];
    UNROLL for (int k = 0; k < 4; ++k) {
      patches[k] = args.control + lesser(first + k, materials - 1) * materials * materials;
    }
    Real sums[4] = {};
    for (int i = 0; i < materials; ++i) {
      const Real t = share(i);
      if (!any(t != 0)) continue;
      for (int j = 0; j <= i; ++j) {
        const Real product = (j < i ? t + t : t) * share(j);
        UNROLL for (int k = 0; k < 4; ++k) sums[k] += product * patches[k][i * materials + j];
      }
    }
    UNROLL for (int k = 0; k < 4; ++k) {
      if (first + k < materials) emit(first + k, sums[k] * norm);
    }
  }
}

}  // namespace hsiforge::BACKEND
