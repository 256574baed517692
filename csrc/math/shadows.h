// Where the ground hides a pixel from the Sun or the sensor.
//
// The map is turned so that the rays come down its rows and drift to the right, at most one column
// a row. In levels as seen along them, a pixel is hidden by anything before it that is higher.
// Parallel lines, one column apart, each carry the highest level that they have crossed, and a
// pixel lies between two of them. Before it meets the map, a line carries 1 less than the lowest
// level. A NaN hides nothing.
#pragma once

#include "math/ground.h"

namespace hsiforge::BACKEND {

constexpr int kFloorParts = 64;  // ops/shadows.py has it too

template <class T>
struct ShadowsArgs {
  Ground<T> ground;
  bool* hidden;  // [count, 2, height, width]
  T* floors;     // [count, 2, kFloorParts], for a GPU to work in
  i64 count;
  ARGUMENTS(ground, hidden, floors, count)
};

template <class T>
void shadows(const ShadowsArgs<T>& args, const Launch& launch);

// One map as one ray crosses it.
template <class T>
struct Sweep {
  const T* heights;
  bool* hidden;
  bool upright, across, backwards;  // whether it has no direction, and how the rows are turned
  i64 rows, columns, origin, row_step, column_step;
  double climb, drift;  // for each row

  HD Sweep(const ShadowsArgs<T>& args, i64 item) {
    const Ground<T>& ground = args.ground;
    const i64 n = item / 2, height = ground.height, width = ground.width;
    const double* ray = ground.ray(n, item % 2);
    const double down = ray[0] / ground.step(n, height / 2, 0),
                 right = ray[1] / ground.step(n, height / 2, 1);
    heights = ground.map(n), hidden = args.hidden + item * height * width;
    upright = !(ray[2] < 1), across = fabs(right) > fabs(down);
    const double along = across ? right : down, aside = across ? down : right;
    backwards = along > 0, climb = ray[2] / fabs(along), drift = fabs(aside / along);
    if (!(drift <= 1)) drift = 0;
    rows = across ? width : height, columns = across ? height : width;
    row_step = across ? 1 : width, column_step = across ? width : 1, origin = 0;
    if (backwards) origin += (rows - 1) * row_step, row_step = -row_step;
    if (aside > 0) origin += (columns - 1) * column_step, column_step = -column_step;
  }

  HD i64 place(i64 y, i64 x) const { return origin + y * row_step + x * column_step; }
  // A level less its height, in a turned row or at such a place along the map as it lies.
  HD T rise(i64 y) const { return y * climb; }
  HD T rise_as_it_lies(i64 place) const { return rise(backwards ? rows - 1 - place : place); }
  // In row y, the line that began at column c is `part` past column c + whole.
  HD i64 whole(i64 y) const { return static_cast<i64>(y * drift); }
  HD T part(i64 y) const { return y * drift - whole(y); }
};

template <class Real, class T>
HD Real between(Real left, Real right, T part) {
  return left + part * (right - left);
}

// What a line carries once it has passed between two pixels.
template <class Real, class T>
HD Real raised(Real highest, Real left, Real right, T part) {
  return greater(between(left, right, part), highest);
}

// From what the lines to a pixel's left and right carried into its row.
template <class Real, class T>
HD auto is_hidden(Real level, Real left, Real right, T part) {
  return between(left, right, 1 - part) > level;
}

}  // namespace hsiforge::BACKEND
