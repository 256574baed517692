// Adds noise to rows of spectra; the last step of every kernel that makes a cube.
#pragma once

#include "math/noise.h"

namespace hsiforge::BACKEND {

// to[row, :] = from[row, :] + sigma * noise, for `rows` pixels from `first_pixel`, a multiple of
// kQuad. `from` may be `to`.
void add_noise_to_rows(const float* from, i64 from_stride, float* to, i64 rows, i64 bands,
                       float sigma, u64 seed, i64 scene, i64 first_pixel);

}  // namespace hsiforge::BACKEND
