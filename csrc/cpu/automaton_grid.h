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

struct Grid {
  static constexpr int kDrawn = 2;  // vectors at once
  static constexpr i32 kDrawnCells = kDrawn * kLanes<i32>;

  i32 height, width, cells;
  i32 reach;  // of a step, along the line
  i32 chunk;  // the cells that a step takes at once, which is how far it trails the step before

  Grid(i32 height, i32 width, i32 radius)
      : height(height),
        width(width),
        cells(height * width),
        reach(lesser(radius, height) * width + radius),
        chunk(round_up(greater(reach + kLanes<i32>, 256), kDrawnCells)),
        rows_(lane_numbers<Int>() / width),
        columns_(lane_numbers<Int>() % width) {}

  // For each vector of the cells [begin, end), and perhaps one more, calls outer(cell, words, rows,
  // columns), or with `has_inner`, inner(cell, words) for one that is clear of the map's edges.
  template <class T, class Inner, class Outer>
  HD void for_draws(const AutomatonArgs<T>& args, i64 scene, i64 step, i32 begin, i32 end,
                    bool has_inner, Inner inner, Outer outer) const {
    const i32 down = kLanes<i32> / width, across = kLanes<i32> % width;
    Word numbers = lane_numbers<Word>() + begin;
    for (i32 cell = begin, y = begin / width, x = begin % width; cell < end;) {
      Word cells[kDrawn], words[kDrawn][kStepsPerDraw];
      UNROLL for (int v = 0; v < kDrawn; ++v) cells[v] = numbers, numbers += kLanes<i32>;
      draw_steps(args, scene, step, cells, words);
      UNROLL for (int v = 0; v < kDrawn; ++v, cell += kLanes<i32>) {
        if (has_inner &&
            ((y - 1) | (x - 1) | (height - 2 - y) | (width - 1 - kLanes<i32> - x)) >= 0) {
          inner(cell, words[v]);
        } else {
          const Int rows = rows_ + y, columns = columns_ + x;
          outer(cell, words[v], columns >= width ? rows + 1 : rows,
                columns >= width ? columns - width : columns);
        }
        y += down, x += across;
        if (x >= width) x -= width, ++y;
      }
    }
  }

 private:
  Int rows_, columns_;  // of the map's first vector
};

}  // namespace hsiforge::BACKEND
