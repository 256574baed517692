#include "cuda/launch.h"
#include "math/shadows.h"

namespace hsiforge::BACKEND {
namespace {

// A warp finds the lowest level in its part of the rows.
template <class T>
KERNEL floors_kernel(ShadowsArgs<T> args, Teams teams) {
  const i64 height = args.ground.height, width = args.ground.width;
  for (i64 item = teams.first_row(); item < 2 * args.count * kFloorParts;
       item += teams.row_step()) {
    const Sweep<T> sweep(args, item / kFloorParts);
    T lowest = INFINITY;
    for (i64 y = item % kFloorParts; y < height && !sweep.upright; y += kFloorParts) {
      for (i64 x = teams.member(); x < width; x += kWarp) {
        lowest = lesser(sweep.heights[y * width + x] + sweep.rise_as_it_lies(sweep.across ? x : y),
                        lowest);
      }
    }
    for (int offset = kWarp / 2; offset > 0; offset /= 2) {
      lowest = lesser(lowest, __shfl_xor_sync(~0u, lowest, offset));
    }
    if (teams.member() == 0) args.floors[item] = lowest - 1;
  }
}

// A thread follows two neighbouring lines, and so needs no other thread for the pixels between.
template <class T>
KERNEL shadows_kernel(ShadowsArgs<T> args, Teams teams, i64 pairs) {
  for (i64 item = teams.first_row(); item < 2 * args.count * pairs; item += teams.row_step()) {
    const Sweep<T> sweep(args, item / pairs);
    const i64 last = sweep.columns - 1, start = last - item % pairs;
    if (start + sweep.whole(sweep.rows - 1) < 0) continue;
    T left = INFINITY;
    UNROLL_A_LITTLE for (int part = 0; part < kFloorParts; ++part) {
      left = lesser(left, args.floors[item / pairs * kFloorParts + part]);
    }
    T right = left;
    // No row before this one can hold them, which keeps a long narrow map's work in proportion.
    const i64 first = start < -1 ? static_cast<i64>((-1 - start) / sweep.drift) - 1 : 0;
    for (i64 y = greater<i64>(0, first); y < sweep.rows; ++y) {
      const i64 x = start + sweep.whole(y);
      if (x < -1) continue;
      if (x > last) break;
      const T part = sweep.part(y), rise = sweep.rise(y);
      const auto level = [&](i64 at) {
        return sweep.heights[sweep.place(y, clamp<i64>(at, 0, last))] + rise;
      };
      if (x >= 0) {
        sweep.hidden[sweep.place(y, x)] = !sweep.upright && is_hidden(level(x), left, right, part);
        left = raised(left, level(x - 1), level(x), part);
      }
      right = raised(right, level(x), level(x + 1), part);
    }
  }
}

}  // namespace

template <class T>
void shadows(const ShadowsArgs<T>& args, const Launch& launch) {
  const Teams warps(kWarp), threads(1);
  const i64 sweeps = 2 * args.count, pairs = args.ground.height + args.ground.width - 1;
  launch_blocks(launch, warps.blocks(sweeps * kFloorParts), floors_kernel<T>, args, warps);
  launch_blocks(launch, threads.blocks(sweeps * pairs), shadows_kernel<T>, args, threads, pairs);
}

INSTANTIATE(shadows, ShadowsArgs);

}  // namespace hsiforge::BACKEND
