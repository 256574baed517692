// Linear mixing, and its transpose, which is the gradient with respect to the abundances.
#pragma once

#include "math/real.h"

namespace hsiforge::BACKEND {

// Each run of `group` consecutive pixels shares one matrix: all of them, a scene's, or one pixel.
template <class T, class Input = T>
struct MixArgs {
  const Input* input;   // mix: [pixels, materials]; transposed: [pixels, bands]
  const T* endmembers;  // [pixels / group, materials, bands]
  T* out;               // mix: [pixels, bands]; transposed: [pixels, materials]
  i64 pixels, group, materials, bands;
  ARGUMENTS(input, endmembers, out, pixels, group, materials, bands)
};

template <class T>
void mix(const MixArgs<T>& args, const Launch& launch);

// It may sum in a higher precision than its input has.
template <class T, class Input>
void mix_transposed(const MixArgs<T, Input>& args, const Launch& launch);

template <class T, class Input>
HD const T* endmembers_of(const MixArgs<T, Input>& args, i64 pixel) {
  // The usual two cases avoid a 64-bit division.
  const i64 matrix = pixel < args.group ? 0 : args.group == 1 ? pixel : pixel / args.group;
  return args.endmembers + matrix * args.materials * args.bands;
}

}  // namespace hsiforge::BACKEND
