// Impulse noise: a share of a cube's values read 0 or 1, with equal chances.
#pragma once

#include "math/draw.h"

namespace hsiforge::BACKEND {

struct ImpulsesArgs {
  float* cube;          // [count, pixels, bands], changed in place
  bool* hits;           // like the cube
  const float* shares;  // [count, bands]
  const i64* scenes;    // [count]
  i64 count, pixels, bands;
  u64 seed;
  i64 stage;
  i64 origin;  // the first pixel's place in a larger scene, whose draws these take
  ARGUMENTS(cube, hits, shares, scenes, count, pixels, bands, seed, stage, origin)
};

void add_impulses(const ImpulsesArgs& args, const Launch& launch);

// What a value reads if its uniform `rank` is below the share.
template <class Real>
HD Real impulse(Real rank, Real share) {
  return rank < share / 2 ? splat<Real>(1) : Real{};
}

}  // namespace hsiforge::BACKEND
