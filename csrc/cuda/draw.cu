#include "cuda/launch.h"
#include "math/draw.h"

namespace hsiforge::BACKEND {
namespace {

KERNEL draw_kernel(DrawArgs args, Teams teams, i64 runs) {
  for (i64 item = teams.first_row(); item < args.count * runs; item += teams.row_step()) {
    const i64 n = item / runs, run = item - n * runs;
    float values[4];
    draw_values(args, n, run, static_cast<u32>(teams.member()), values);
    UNROLL for (int i = 0; i < 4; ++i) {
      const i64 place = run * kDrawRun + i * kDrawSpacing + teams.member();
      if (place < args.size) args.out[n * args.size + place] = values[i];
    }
  }
}

}  // namespace

void draw(const DrawArgs& args, const Launch& launch) {
  const Teams teams(kDrawSpacing);
  const i64 runs = divide_up(args.size, kDrawRun);
  launch_blocks(launch, teams.blocks(args.count * runs), draw_kernel, args, teams, runs);
}

}  // namespace hsiforge::BACKEND
