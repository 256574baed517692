#include "cuda/launch.h"
#include "math/blur.h"

namespace hsiforge::BACKEND {
namespace {

constexpr i64 kColumn = 1024;

KERNEL blur_kernel(BlurArgs args, Teams teams, i64 columns) {
  const i64 items = args.outer * args.length / args.step * columns;
  for (i64 item = teams.first_row(); item < items; item += teams.row_step()) {
    const i64 row = item / columns, begin = (item - row * columns) * kColumn;
    const BlurRow source(args, row);
    for (i64 i = begin + teams.member(); i < lesser(args.inner, begin + kColumn);
         i += teams.size()) {
      args.out[row * args.inner + i] =
          blurred<float>(args, source, [&](i64 offset) { return source.values[i + offset]; });
    }
  }
}

}  // namespace

void blur(const BlurArgs& args, const Launch& launch) {
  const Teams teams(args.inner);
  const i64 columns = divide_up(args.inner, kColumn);
  launch_blocks(launch, teams.blocks(args.outer * args.length / args.step * columns), blur_kernel,
                args, teams, columns);
}

}  // namespace hsiforge::BACKEND
