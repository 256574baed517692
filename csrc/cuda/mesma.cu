#include "cuda/launch.h"
#include "math/mesma.h"

namespace hsiforge::BACKEND {
namespace {

// A thread for each pixel. All go through the models in step, so the Gram matrix is broadcast.
KERNEL mesma_kernel(const __grid_constant__ MesmaArgs args, Teams teams) {
  for (i64 pixel = teams.first_row(); pixel < args.pixels; pixel += teams.row_step()) {
    ModelSearch<double, 1>{args, args.products + pixel, args.out + pixel, args.pixels}.run();
  }
}

}  // namespace

void mesma(const MesmaArgs& args, const Launch& launch) {
  const Teams teams(1);
  launch_blocks(launch, teams.blocks(args.pixels), mesma_kernel, args, teams);
}

}  // namespace hsiforge::BACKEND
