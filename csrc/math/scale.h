// The learned brightness of each material as a function of a pixel's abundances.
#pragma once

#include "math/real.h"

namespace hsiforge::BACKEND {

constexpr int kMaxMaterials = 32;

struct ScaleArgs {
  const float* abundances;  // [pixels, materials]
  const float* control;     // [materials, materials, materials], symmetric in the last two
  const float* warp;        // [materials], positive
  float* out;               // [pixels, materials]
  i64 pixels, materials;
};

void scale(const ScaleArgs& args, const Launch& launch);

// A rational quadratic Bézier patch over the simplex. With t the warped abundances, which sum to 1,
// a scale is the sum of t_i t_j control[material, i, j]: a weighted mean of the control values, so
// it is smooth and stays between them on any mixture. `share(i)` is the abundance of material i.
template <class Real, class Share, class Emit>
HD void scales_of(const ScaleArgs& args, Share share, Emit emit) {
  const int materials = args.materials;
  Real total{};
  for (int i = 0; i < materials; ++i) total += share(i) * args.warp[i];
  for (int material = 0; material < materials; ++material) {
    Real sum{};
    for (int i = 0; i < materials; ++i) {
      if (!any(share(i) != 0)) continue;
      const float* row = args.control + (material * materials + i) * materials;
      Real before{};
      for (int j = 0; j < i; ++j) before += share(j) * (args.warp[j] * row[j]);
      const Real t = share(i) * args.warp[i];
      sum += t * (2 * before + t * row[i]);
    }
    emit(material, sum / (total * total));
  }
}

}  // namespace hsiforge::BACKEND
