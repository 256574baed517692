// Adds noise to rows of spectra; the last step of every kernel that makes a cube.
#pragma once

#include "math/noise.h"

namespace hsiforge::BACKEND {

// Writes `rows` pixels of the batch's scene n from `first_pixel`, a multiple of kQuad, as the rows
// of `from` plus noise. `from` may be those pixels themselves.
void add_noise_to_rows(const NoiseArgs& args, i64 n, i64 first_pixel, i64 rows, const float* from,
                       i64 from_stride);

}  // namespace hsiforge::BACKEND
