#include "cuda/launch.h"
#include "math/blur.h"

namespace hsiforge::BACKEND {
namespace {

constexpr i64 kColumn = 1024;

KERNEL blur_kernel(BlurArgs args, Teams teams, i64 columns) {
  const i64 items = args.outer * args.length * columns;
  for (i64 item = teams.first_row(); item < items; item += teams.row_step()) {
    const i64 row = item / columns, begin = (item - row * columns) * kColumn,
              place = row % args.length;
    for (i64 i = begin + teams.member(); i < lesser(args.inner, begin + kColumn);
         i += teams.size()) {
      const i64 at = row * args.inner + i;
      args.out[at] =
          blurred<float>(args, place, [&](i64 offset) { return args.values[at + offset]; });
    }
  }
}

}  // namespace

void blur(const BlurArgs& args, const Launch& launch) {
  const Teams teams(args.inner);
  const i64 columns = divide_up(args.inner, kColumn);
  launch_blocks(launch, teams.blocks(args.outer * args.length * columns), blur_kernel, args, teams,
                columns);
}

}  // namespace hsiforge::BACKEND
