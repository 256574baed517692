// Convolution of images down their columns and then along their rows, with the edge value continued
// beyond it.
#pragma once

#include "math/real.h"

namespace hsiforge::BACKEND {

struct BlurArgs {
  const float* values;  // [count, height, width, inner]
  const float* taps;    // [kinds, 2 * radius + 1]
  float* out;           // [count, height / step, width / step, inner]
  float* spare;         // [count, height / step, width, inner], for a GPU to work in
  i64 count, kinds;     // one kind for all images, or one for each
  i64 height, width, inner, radius;
  i64 step;  // only the result in the middle of each run of this many is kept
  ARGUMENTS(values, taps, out, spare, count, kinds, height, width, inner, radius, step)

  HD const float* taps_of(i64 n) const { return taps + (kinds > 1 ? n : 0) * (2 * radius + 1); }
  // Of the input, for a place of the output.
  HD i64 middle(i64 place) const { return place * step + (step - 1) / 2; }
};

void blur(const BlurArgs& args, const Launch& launch);

// read(offset) gives the value that many places away.
template <class Real, class Read>
HD Real blurred(const float* taps, i64 radius, Read read) {
  Real sum{};
  for (i64 tap = -radius; tap <= radius; ++tap) sum += taps[tap + radius] * read(tap);
  return sum;
}

}  // namespace hsiforge::BACKEND
