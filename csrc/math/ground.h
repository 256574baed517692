// Elevation models under the Sun and a sensor, as the kernels of shadows and facets take them.
#pragma once

#include "math/real.h"

namespace hsiforge::BACKEND {

// Each array has one item for all maps, or one for each.
template <class T>
struct Ground {
  const T* heights;     // [height_maps, height, width]
  const double* rays;   // [ray_pairs, 2, 3]: to the Sun and the sensor; along rows, columns and up
  const double* steps;  // [step_maps, step_rows, 2]: between rows and between columns; null for 1
  i64 height_maps, ray_pairs, step_maps, step_rows, height, width;
  ARGUMENTS(heights, rays, maybe(steps), height_maps, ray_pairs, step_maps, step_rows, height,
            width)

  HD const T* map(i64 n) const { return heights + (height_maps > 1 ? n : 0) * height * width; }
  HD const double* ray(i64 n, int which) const {
    return rays + (ray_pairs > 1 ? 6 * n : 0) + 3 * which;
  }
  HD double step(i64 n, i64 row, int axis) const {
    if (!steps) return 1;
    return steps[2 * ((step_maps > 1 ? n : 0) * step_rows + (step_rows > 1 ? row : 0)) + axis];
  }
};

}  // namespace hsiforge::BACKEND
