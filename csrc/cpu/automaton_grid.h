// What the automaton's two forms of state share. Both number a map's cells along its rows, as one
// line, so a vector is full whatever the width.
#pragma once

#include "cpu/parallel.h"
#include "math/automaton.h"

namespace hsiforge::BACKEND {

using Int = Simd<i32>;
using Word = Simd<u32>;

// A cell's values start at planes + cell * depth, and again every `stride` for each further plane.
template <class T>
struct State {
  T* planes;
  i64 stride;
};

// The rows and columns of a vector's cells, as it goes along the line.
struct Places {
  Int y, x;
};

struct Grid {
  i32 height, width, cells;
  i32 reach;  // of a step, along the line
  i32 chunk;  // the cells that a step takes at once, which is how far it trails the step before
  Places lanes, vector;

  Grid(i32 height, i32 width, i32 radius)
      : height(height),
        width(width),
        cells(height * width),
        reach(lesser(radius, height) * width + radius),
        chunk(round_up(greater(reach + kLanes<i32>, 256), kLanes<i32>)),
        lanes{lane_numbers<Int>() / width, lane_numbers<Int>() % width},
        vector{splat<Int>(kLanes<i32> / width), splat<Int>(kLanes<i32> % width)} {}

  HD Places sum(Places a, Places b) const {
    const Int y = a.y + b.y, x = a.x + b.x;
    return {x >= width ? y + 1 : y, x >= width ? x - width : x};
  }

  // Calls body(cell, places, words) for each vector of the cells [begin, end).
  template <class T, class Body>
  HD void for_draws(const AutomatonArgs<T>& args, i64 scene, i64 step, i32 begin, i32 end,
                    Body body) const {
    Places places = sum(lanes, {splat<Int>(begin / width), splat<Int>(begin % width)});
    Int numbers = lane_numbers<Int>() + begin;
    for (i32 cell = begin; cell < end; cell += kLanes<i32>, numbers += kLanes<i32>) {
      Word words[kStepsPerDraw];
      draw_steps(args, scene, step, Int{}, numbers, words);
      body(cell, places, words);
      places = sum(places, vector);
    }
  }
};

}  // namespace hsiforge::BACKEND
