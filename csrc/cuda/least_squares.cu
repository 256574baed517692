#include "cuda/launch.h"
#include "math/least_squares.h"

namespace hsiforge::BACKEND {
namespace {

// A thread for each pixel. Its factorisation lives in local memory, which the GPU interleaves by
// thread, so those accesses coalesce.
KERNEL least_squares_kernel(LeastSquaresArgs args, Teams teams) {
  for (i64 pixel = teams.first_row(); pixel < args.pixels; pixel += teams.row_step()) {
    double q[kMaxMaterials], a[kMaxMaterials];
    for (int m = 0; m < args.materials; ++m) q[m] = args.products[pixel * args.materials + m];
    solve_least_squares(args, q, a);
    for (int m = 0; m < args.materials; ++m) args.out[pixel * args.materials + m] = a[m];
  }
}

}  // namespace

void least_squares(const LeastSquaresArgs& args, const Launch& launch) {
  const Teams teams(1);
  launch_blocks(launch, teams.blocks(args.pixels), least_squares_kernel, args, teams);
}

}  // namespace hsiforge::BACKEND
