// Stationary Gaussian fields on a torus: the transform of complex white noise times an amplitude at
// each frequency. Its real and imaginary parts are two independent fields.
#pragma once

#include "math/draw.h"
#include "math/fourier.h"

namespace hsiforge::BACKEND {

struct FilteredNoiseArgs {
  float* out;           // [count, pairs, 2, rows, width]
  const i64* scenes;    // [count]
  const float* tables;  // [spectra, rows / 2 + 1, columns / 2 + 1]: a quarter of the amplitudes
  const float* laws;    // [spectra, 2], in their place: the largest amplitude, and Hurst's exponent
  float* spare;         // [spares, 2, the longer side, 2]: on a GPU, for lines too long to share
  i64 count, spectra, spares;  // one spectrum for all scenes, or one for each
  i64 first_pair, pairs;
  i64 rows, columns;  // of the torus, with no factors but 2, 3 and 5
  i64 left, width;    // the columns that are kept
  u64 seed;
  i64 stage;
  ARGUMENTS(out, scenes, maybe(tables), maybe(laws), maybe(spare), count, spectra, spares,
            first_pair, pairs, rows, columns, left, width, seed, stage)
};

void filtered_noise(const FilteredNoiseArgs& args, const Launch& launch);

// How far a place of a ring is from the first.
HD int mirrored(int place, int side) { return lesser(place, side - place); }

// One pair of fields.
struct Torus {
  const FilteredNoiseArgs& args;
  i64 spectrum, pair;
  Stream stream;
  float *re, *im;

  HD Torus(const FilteredNoiseArgs& args, i64 map)
      : args(args),
        spectrum(args.spectra > 1 ? map / args.pairs : 0),
        pair(args.first_pair + map % args.pairs),
        stream{args.seed, args.scenes[map / args.pairs], static_cast<Stage>(args.stage)},
        re(args.out + 2 * map * args.rows * args.width),
        im(re + args.rows * args.width) {}

  HD i64 first_draw(i64 row) const { return 2 * (pair * args.rows + row) * args.columns; }

  // These two take mirrored places.
  HD float tabled(int y, int x) const {
    return args.tables[(spectrum * (args.rows / 2 + 1) + y) * (args.columns / 2 + 1) + x];
  }

  // Falls with frequency to the power of 1 + Hurst's exponent. The mean is left out.
  template <class Real>
  HD Real power_law(Real y, float x) const {
    const float longer = greater(args.rows, args.columns), *law = args.laws + 2 * spectrum;
    y *= longer / args.rows, x *= longer / args.columns;
    const Real squared = y * y + x * x;
    const Real fall = exp(log(greater(squared, splat<Real>(1))) * (-0.5f * (1 + law[1])));
    return squared > 0 ? law[0] * fall : Real{};
  }
};

}  // namespace hsiforge::BACKEND
