// One pass of L1/2-NMF: updates the abundances, and sums what the endmembers' update needs, so that
// the cube is read once for both.
#pragma once

#include "math/real.h"

namespace hsiforge::BACKEND {

constexpr int kNmfRun = 32;  // pixels, which stay in the first cache between their two uses

struct NmfArgs {
  const float* spectra;     // X [pixels, bands]; bands is a multiple of 16
  const float* endmembers;  // E [materials, bands]
  const float* gram;        // EE' + constant [materials, materials]
  float* shares;            // A [pixels, materials], changed in place
  float* out;               // [pieces, materials, bands + kMaxMaterials], zero at first: A'X, A'A
  i64 pixels, materials, bands, pieces;
  double constant, sparsity;  // the square of the row that holds the sum at 1; the weight of sqrt A
  ARGUMENTS(spectra, endmembers, gram, shares, out, pixels, materials, bands, pieces, constant,
            sparsity)

  HD i64 first_pixel(i64 piece) const {
    return lesser(pixels, piece * round_up(divide_up(pixels, pieces), kNmfRun));
  }
};

void nmf(const NmfArgs& args, const Launch& launch);

// `fit` is XE' and `model` is A times the gram matrix. As in the paper, abundances below 1e-4 are
// spared the penalty. The floor keeps products clear of denormal numbers.
template <class Real>
HD Real updated_share(const NmfArgs& args, Real share, Real fit, Real model) {
  const Real floor = splat<Real>(1e-15);
  const Real penalty = share > 1e-4f ? static_cast<float>(args.sparsity / 2) / sqrt(share) : Real{};
  return greater(floor,
                 share * (fit + static_cast<float>(args.constant)) / (model + penalty + floor));
}

}  // namespace hsiforge::BACKEND
