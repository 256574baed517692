#include "math/shadows.h"

#include "cpu/parallel.h"
#include "cpu/transpose.h"

namespace hsiforge::BACKEND {
namespace {

template <class T>
T lowest_level(const Sweep<T>& sweep, i64 height, i64 width, T* __restrict least) {
  for (i64 x = 0; x < width; ++x) least[x] = INFINITY;
  for (i64 y = 0; y < height; ++y) {
    const T rise = sweep.across ? 0 : sweep.rise_as_it_lies(y), *row = sweep.heights + y * width;
    for (i64 x = 0; x < width; ++x) least[x] = lesser(row[x] + rise, least[x]);
  }
  T lowest = INFINITY;
  for (i64 x = 0; x < width; ++x) {
    lowest = lesser(least[x] + (sweep.across ? sweep.rise_as_it_lies(x) : 0), lowest);
  }
  return lowest;
}

// The levels of `count` turned rows from `top`, each `stride` after the last.
template <class T>
void turned_levels(const Sweep<T> sweep, i64 top, i64 count, T* __restrict levels, i64 stride) {
  using V = Simd<T>;
  constexpr int lanes = kLanes<T>;
  if (!sweep.across) {
    for (i64 i = 0; i < count; ++i, levels += stride) {
      const T rise = sweep.rise(top + i), *row = sweep.heights + sweep.place(top + i, 0);
      if (sweep.column_step > 0) {
        for (i64 x = 0; x < sweep.columns; ++x) levels[x] = row[x] + rise;
      } else {
        for (i64 x = 0; x < sweep.columns; ++x) levels[x] = row[-x] + rise;
      }
    }
    return;
  }
  const i64 first = sweep.backwards ? top + count - 1 : top;  // in memory
  for (i64 x = 0; x < sweep.columns; x += lanes) {
    V square[lanes];
    UNROLL for (int i = 0; i < lanes; ++i) {
      square[i] = load_up_to<V>(
          sweep.heights + sweep.place(first, lesser(x + i, sweep.columns - 1)), count);
    }
    transpose(square);
    for (i64 i = 0; i < count; ++i) {
      store(levels + i * stride + x,
            square[sweep.backwards ? count - 1 - i : i] + sweep.rise(top + i));
    }
  }
}

// `lines` go by the column to their left.
template <class T>
void cross_row(const Sweep<T>& sweep, i64 y, const T* level, T* lines) {
  using V = Simd<T>;
  const i64 width = sweep.columns, step = sweep.column_step;
  const T part = sweep.part(y);
  bool* hidden = sweep.hidden + sweep.place(y, 0);
  for_vectors<T>(width, [&](i64 x, i64 count) {
    const auto at = [&](const T* row) { return load_up_to<V>(row + x, count); };
    if (const auto flags = is_hidden(at(level), at(lines - 1), at(lines), part); any(flags)) {
      for (i64 i = 0; i < count; ++i) hidden[(x + i) * step] = flags[i];
    }
  });
  for_vectors<T>(width - 1, [&](i64 x, i64 count) {
    const auto at = [&](const T* row) { return load_up_to<V>(row + x, count); };
    store_up_to(lines + x, raised(at(lines), at(level), at(level + 1), part), count);
  });
  lines[-1] = raised(lines[-1], level[0], level[0], part);
  lines[width - 1] = raised(lines[width - 1], level[width - 1], level[width - 1], part);
}

}  // namespace

template <class T>
void shadows(const ShadowsArgs<T>& args, const Launch& launch) {
  constexpr int lanes = kLanes<T>;
  const i64 height = args.ground.height, width = args.ground.width;
  const i64 stride = round_up(greater(height, width), lanes) + lanes;
  const Scratch<T> all_lines(launch.threads, height + width),
      strips(launch.threads, lanes * stride);
  const int threads = args.count * height * width < kGrain / 4 ? 1 : launch.threads;
  parallel_for(threads, 2 * args.count, [&](i64 item, int thread) {
    const Sweep<T> sweep(args, item);
    __builtin_memset(sweep.hidden, 0, height * width);
    if (sweep.upright) return;
    T *lines = all_lines[thread], *levels = strips[thread];
    const T floor = lowest_level(sweep, height, width, levels) - 1;
    for (i64 i = 0; i < height + width; ++i) lines[i] = floor;
    for (i64 top = 0; top < sweep.rows; top += lanes) {
      const i64 count = lesser<i64>(lanes, sweep.rows - top);
      turned_levels(sweep, top, count, levels, stride);
      for (i64 y = top; y < top + count; ++y) {
        cross_row(sweep, y, levels + (y - top) * stride, lines + sweep.rows - sweep.whole(y));
      }
    }
  });
}

INSTANTIATE(shadows, ShadowsArgs);

}  // namespace hsiforge::BACKEND
