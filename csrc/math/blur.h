// Convolution along one axis, with the edge value continued beyond it.
#pragma once

#include "math/real.h"

namespace hsiforge::BACKEND {

struct BlurArgs {
  const float* values;  // [outer, length, inner]
  const float* taps;    // [outer / group, 2 * radius + 1]
  float* out;           // [outer, length / step, inner]
  i64 outer, length, inner, radius, group;
  i64 step;  // only the result in the middle of each run of this many is kept
  ARGUMENTS(values, taps, out, outer, length, inner, radius, group, step)
};

void blur(const BlurArgs& args, const Launch& launch);

// What a row of `inner` results is made from.
struct BlurRow {
  const float *values, *taps;
  i64 place;

  HD BlurRow(const BlurArgs& args, i64 row) {
    const i64 kept = args.length / args.step, outer = row / kept;
    place = (row - outer * kept) * args.step + (args.step - 1) / 2;
    values = args.values + (outer * args.length + place) * args.inner;
    taps = args.taps + outer / args.group * (2 * args.radius + 1);
  }
};

// read(offset) gives the value that many elements away.
template <class Real, class Read>
HD Real blurred(const BlurArgs& args, const BlurRow& row, Read read) {
  Real sum{};
  for (i64 tap = -args.radius; tap <= args.radius; ++tap) {
    const i64 step = clamp(tap, -row.place, args.length - 1 - row.place);
    sum += row.taps[tap + args.radius] * read(step * args.inner);
  }
  return sum;
}

}  // namespace hsiforge::BACKEND
