// Convolution along one axis, with the edge value continued beyond it.
#pragma once

#include "math/real.h"

namespace hsiforge::BACKEND {

struct BlurArgs {
  const float* values;  // [outer, length, inner]
  const float* taps;    // [2 * radius + 1]
  float* out;           // like `values`
  i64 outer, length, inner, radius;
};

void blur(const BlurArgs& args, const Launch& launch);

// The result at `place` along the axis; read(offset) gives the value that many elements away.
template <class Real, class Read>
HD Real blurred(const BlurArgs& args, i64 place, Read read) {
  Real sum{};
  for (i64 tap = -args.radius; tap <= args.radius; ++tap) {
    const i64 step = clamp(tap, -place, args.length - 1 - place);
    sum += args.taps[tap + args.radius] * read(step * args.inner);
  }
  return sum;
}

}  // namespace hsiforge::BACKEND
