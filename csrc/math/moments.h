// The sums of products of each two bands, from which a cube's mean and covariance follow.
#pragma once

#include "math/real.h"

namespace hsiforge::BACKEND {

// Products are taken in float and summed over this many pixels before they go into a double. About
// a centre, that resolves a component with 1e-4 of the spread of the first.
constexpr int kMomentRun = 128;
constexpr int kMomentPadding = 16;

// Each piece of the pixels fills the upper triangle of its own matrix, and some of the rest.
template <class T>
struct MomentArgs {
  const T* spectra;  // [pixels, bands]
  const T* centre;   // [bands]
  double* out;       // [pieces, side, side], zero at first; side is bands + 1, padded
  i64 pixels, bands, pieces;
  double gain;
  ARGUMENTS(spectra, centre, out, pixels, bands, pieces, gain)

  HD i64 side() const { return round_up(bands + 1, kMomentPadding); }
  HD i64 first_pixel(i64 piece) const {
    return lesser(pixels, piece * round_up(divide_up(pixels, pieces), kMomentRun));
  }
};

template <class T>
void moments(const MomentArgs<T>& args, const Launch& launch);

// One more band holds 1, so that its products are the sums and the count.
template <class T>
HD float centred(const MomentArgs<T>& args, i64 pixel, i64 band) {
  if (band >= args.bands) return band == args.bands;
  return (args.spectra[pixel * args.bands + band] - args.centre[band]) * static_cast<T>(args.gain);
}

}  // namespace hsiforge::BACKEND
