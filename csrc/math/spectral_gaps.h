// The squared lengths of pairs of spectra and of their difference, in float64, from which their
// angle follows exactly even near 0.
#pragma once

#include "math/real.h"

namespace hsiforge::BACKEND {

// A side with fewer rows than there are pairs repeats them.
template <class T>
struct SpectralGapsArgs {
  const T* first;   // [first_rows, bands]
  const T* second;  // [second_rows, bands]
  double* out;      // [pairs, 3]
  i64 pairs, first_rows, second_rows, bands;
  ARGUMENTS(first, second, out, pairs, first_rows, second_rows, bands)

  HD const T* first_of(i64 pair) const { return first + pair % first_rows * bands; }
  HD const T* second_of(i64 pair) const { return second + pair % second_rows * bands; }
};

template <class T>
void spectral_gaps(const SpectralGapsArgs<T>& args, const Launch& launch);

template <class Real>
HD void add_squares(Real (&sums)[3], Real first, Real second) {
  sums[0] += first * first, sums[1] += second * second;
  sums[2] += (first - second) * (first - second);
}

}  // namespace hsiforge::BACKEND
