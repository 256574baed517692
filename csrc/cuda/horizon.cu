#include "cuda/launch.h"
#include "math/horizon.h"

namespace hsiforge::BACKEND {
namespace {

// A thread follows two neighbouring lines, and so needs no other thread for the pixels between.
template <class T>
KERNEL horizon_kernel(HorizonArgs<T> args, Teams teams, i64 pairs) {
  const i64 last = args.width - 1;
  for (i64 item = teams.first_row(); item < args.count * pairs; item += teams.row_step()) {
    const i64 n = item / pairs, start = last - (item - n * pairs);
    const HorizonArgs<T> own = args.of_map(n);
    if (start + own.whole(args.height - 1) < 0) continue;
    T left = args.floors[n], right = left;
    // No row before this one can hold them, which keeps a long narrow map's work in proportion.
    const i64 first = start < -1 ? static_cast<i64>((-1 - start) / own.drift) - 1 : 0;
    for (i64 y = greater<i64>(0, first); y < args.height; ++y) {
      const i64 x = start + own.whole(y), row = (n * args.height + y) * args.width;
      if (x < -1) continue;
      if (x > last) break;
      const auto level = [&](i64 at) { return args.levels[row + clamp<i64>(at, 0, last)]; };
      const T part = own.part(y);
      if (x >= 0) {
        args.out[row + x] = horizon_at(left, right, part);
        left = raised(left, level(x - 1), level(x), part);
      }
      right = raised(right, level(x), level(x + 1), part);
    }
  }
}

}  // namespace

template <class T>
void horizon(const HorizonArgs<T>& args, const Launch& launch) {
  const Teams teams(1);
  const i64 pairs = args.width + args.whole(args.height - 1);
  launch_blocks(launch, teams.blocks(args.count * pairs), horizon_kernel<T>, args, teams, pairs);
}

INSTANTIATE(horizon, HorizonArgs);

}  // namespace hsiforge::BACKEND
