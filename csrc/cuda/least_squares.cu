#include "cuda/launch.h"
#include "math/least_squares.h"

namespace hsiforge::BACKEND {
namespace {

// A thread for each pixel. With many materials its factorisation lives in local memory, which the
// GPU interleaves by thread, so those accesses coalesce.
template <class Size>
KERNEL least_squares_kernel(LeastSquaresArgs args, Size size, Teams teams) {
  const SharedEndmembers<Size> problem{size, args.gram, args.sum_to_one != 0};
  const int materials = size.materials;
  for (i64 pixel = teams.first_row(); pixel < args.pixels; pixel += teams.row_step()) {
    double q[Size::kRoom], a[Size::kRoom];
    for (int m = 0; m < materials; ++m)
      q[m] = args.products[pixel * materials + m] - args.offset_of(m);
    solve_least_squares(problem, q, a);
    for (int m = 0; m < materials; ++m) args.out[pixel * materials + m] = a[m];
  }
}

}  // namespace

void least_squares(const LeastSquaresArgs& args, const Launch& launch) {
  const Teams teams(1);
  with_materials(args.materials, [&]<class Size>(Size size) {
    launch_blocks(launch, teams.blocks(args.pixels), least_squares_kernel<Size>, args, size, teams);
  });
}

}  // namespace hsiforge::BACKEND
