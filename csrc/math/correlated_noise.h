// Gaussian noise whose bands are correlated, by a factor to the power of their distance.
#pragma once

#include "math/draw.h"
#include "math/noise.h"

namespace hsiforge::BACKEND {

constexpr int kMostCorrelatedBands = 10'000;  // ops/correlated_noise.py has it too

struct CorrelatedNoiseArgs {
  NoiseArgs noise;
  const float*
      chains;  // [count, 2]: the correlation of neighbours, and the root of 1 less its square
  i64 stage;
  ARGUMENTS(noise, chains, stage)
};

void add_correlated_noise(const CorrelatedNoiseArgs& args, const Launch& launch);

// Each band is the one before times the correlation, and new noise that restores its variance.
struct Chain {
  float kept, fresh;

  template <class Real>
  HD Real next(Real before, Real white, i64 band) const {
    return band ? kept * before + fresh * white : white;
  }
};

}  // namespace hsiforge::BACKEND
