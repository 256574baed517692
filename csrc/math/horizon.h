// The highest ground before each pixel, along rays that come down the rows and drift to the right.
//
// Parallel lines, one column apart, each carry the highest level that they have crossed. A pixel
// lies between two of them.
#pragma once

#include "math/real.h"

namespace hsiforge::BACKEND {

template <class T>
struct HorizonArgs {
  const T* levels;  // [count, height, width]; a NaN hides nothing
  const T* floors;  // [count]: what a line carries before it meets the map
  T* out;           // like `levels`
  i64 count, height, width;
  double drift;          // columns for each row, in [0, 1]
  const double* drifts;  // [count]: each map's own, at most that
  ARGUMENTS(levels, floors, out, count, height, width, drift, maybe(drifts))

  HD HorizonArgs of_map(i64 n) const {
    HorizonArgs own = *this;
    if (drifts) own.drift = drifts[n] > 0 ? lesser(drifts[n], drift) : 0;
    return own;
  }

  // In row y, the line that began at column c is `part` past column c + whole.
  HD i64 whole(i64 y) const { return static_cast<i64>(y * drift); }
  HD T part(i64 y) const { return y * drift - whole(y); }
};

template <class T>
void horizon(const HorizonArgs<T>& args, const Launch& launch);

template <class Real, class T>
HD Real between(Real left, Real right, T part) {
  return left + part * (right - left);
}

// What a line carries once it has passed between two pixels.
template <class Real, class T>
HD Real raised(Real highest, Real left, Real right, T part) {
  return greater(between(left, right, part), highest);
}

// At a pixel, from what the lines to its left and right carried into its row.
template <class Real, class T>
HD Real horizon_at(Real left, Real right, T part) {
  return between(left, right, 1 - part);
}

}  // namespace hsiforge::BACKEND
