#include "cuda/launch.h"
#include "math/blur.h"

namespace hsiforge::BACKEND {
namespace {

constexpr i64 kColumn = 1024;

// Along the middle axis of values [outer, length, inner], of which each image has `group` outer.
struct Pass {
  const float* values;
  float* out;
  i64 outer, group, length, inner;
};

KERNEL blur_kernel(const __grid_constant__ BlurArgs args, Pass pass, Teams teams, i64 columns) {
  const i64 kept = pass.length / args.step, items = pass.outer * kept * columns;
  for (i64 item = teams.first_row(); item < items; item += teams.row_step()) {
    const i64 row = item / columns, begin = (item - row * columns) * kColumn;
    const i64 outer = row / kept, place = args.middle(row - outer * kept);
    const float *taps = args.taps_of(outer / pass.group),
                *values = pass.values + outer * pass.length * pass.inner;
    for (i64 i = begin + teams.member(); i < lesser(pass.inner, begin + kColumn);
         i += teams.size()) {
      pass.out[row * pass.inner + i] = blurred<float>(taps, args.radius, [&](i64 offset) {
        return values[clamp<i64>(place + offset, 0, pass.length - 1) * pass.inner + i];
      });
    }
  }
}

void launch_pass(const BlurArgs& args, const Launch& launch, const Pass& pass) {
  const Teams teams(pass.inner);
  const i64 columns = divide_up(pass.inner, kColumn), rows = pass.outer * (pass.length / args.step);
  launch_blocks(launch, teams.blocks(rows * columns), blur_kernel, args, pass, teams, columns);
}

}  // namespace

void blur(const BlurArgs& args, const Launch& launch) {
  const i64 rows = args.height / args.step;
  launch_pass(args, launch,
              {args.values, args.spare, args.count, 1, args.height, args.width * args.inner});
  launch_pass(args, launch,
              {args.spare, args.out, args.count * rows, rows, args.width, args.inner});
}

}  // namespace hsiforge::BACKEND
