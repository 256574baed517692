// A cube from each pixel's row of components: the product with a basis, held between 0 and a
// ceiling, and then noise, in one pass.
#pragma once

#include "math/noise.h"

namespace hsiforge::BACKEND {

constexpr int kMaxDepth = 64;
constexpr int kBasisPadding = 16;  // floats in the widest vector

struct ExpandArgs {
  const float* rows;   // [count, pixels, depth]
  const float* basis;  // [depth, bands padded]
  float* cube;         // [count, pixels, bands]
  i64 count, pixels, depth, bands;
  double ceiling;
  // As in NoiseArgs; with no sigma there is no noise.
  const float *sigma, *photon, *gain;
  const i64* scenes;
  u64 seed;
  i64 origin;
  ARGUMENTS(rows, basis, cube, count, pixels, depth, bands, ceiling, maybe(sigma), maybe(photon),
            maybe(gain), scenes, seed, origin)
};

void expand(const ExpandArgs& args, const Launch& launch);

HD NoiseArgs noise_of(const ExpandArgs& args) {
  return {args.cube,  args.sigma,  args.photon, args.gain, args.scenes,
          args.count, args.pixels, args.bands,  args.seed, args.origin};
}

}  // namespace hsiforge::BACKEND
