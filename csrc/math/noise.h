// Gaussian sensor noise.
#pragma once

#include "math/random.h"

namespace hsiforge::BACKEND {

struct NoiseArgs {
  float* cube;          // [count, pixels, bands], changed in place
  const float* sigma;   // [count, bands]
  const float* photon;  // [count, bands]: more variance for each unit of signal; null for none
  const float* gain;    // [count, pixels]: a factor on each pixel's noise; null for 1
  const i64* scenes;    // [count]
  i64 count, pixels, bands;
  u64 seed;
  i64 origin;  // the first pixel's place in a larger scene, whose draws these take; a multiple of 4
  ARGUMENTS(cube, sigma, maybe(photon), maybe(gain), scenes, count, pixels, bands, seed, origin)
};

void add_noise(const NoiseArgs& args, const Launch& launch);

template <class Real>
HD Real with_photon_noise(Real sigma, Real photon, Real signal) {
  return sqrt(sigma * sigma + photon * greater(signal, Real{}));
}

constexpr int kQuad = 4;

// The draw for `band` of four pixels from `first_pixel`, a multiple of four. Sharing a draw among
// pixels rather than bands wastes none of it at any band count or vector width.
template <class Word>
HD void draw_noise(u64 seed, i64 scene, i64 first_pixel, Word band, Word (&words)[4]) {
  random_words({seed, scene, Stage::kNoise}, band, splat<Word>(first_pixel / kQuad), words);
}

// Adds one band's noise to the values of the kQuad pixels from `first_pixel` of the batch's scene
// n.
HD void add_noise_to_quad(const NoiseArgs& args, i64 n, i64 first_pixel, u32 band, float* values) {
  u32 words[4];
  float noise[kQuad];
  draw_noise(args.seed, args.scenes[n], args.origin + first_pixel, band, words);
  normal_quad(words, noise);
  UNROLL for (int i = 0; i < kQuad; ++i) {
    float sigma = args.sigma[n * args.bands + band];
    if (args.photon)
      sigma = with_photon_noise(sigma, args.photon[n * args.bands + band], values[i]);
    if (args.gain) sigma *= args.gain[n * args.pixels + lesser(first_pixel + i, args.pixels - 1)];
    values[i] += sigma * noise[i];
  }
}

// The same for values that are in the cube already.
HD void add_noise_in_place(const NoiseArgs& args, i64 n, i64 first_pixel, u32 band) {
  float* cube = args.cube + (n * args.pixels + first_pixel) * args.bands + band;
  float values[kQuad] = {};
  UNROLL for (int i = 0; i < kQuad; ++i) {
    if (first_pixel + i < args.pixels) values[i] = cube[i * args.bands];
  }
  add_noise_to_quad(args, n, first_pixel, band, values);
  UNROLL for (int i = 0; i < kQuad; ++i) {
    if (first_pixel + i < args.pixels) cube[i * args.bands] = values[i];
  }
}

}  // namespace hsiforge::BACKEND
