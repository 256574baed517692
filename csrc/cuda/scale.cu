#include "cuda/launch.h"
#include "math/scale.h"

namespace hsiforge::BACKEND {
namespace {

KERNEL scale_kernel(ScaleArgs args, Teams teams) {
  __shared__ float shares[kMaxMaterials][kThreads];  // a column for each thread
  for (i64 pixel = teams.first_row(); pixel < args.pixels; pixel += teams.row_step()) {
    const i64 first = pixel * args.materials;
    for (int m = 0; m < args.materials; ++m) shares[m][threadIdx.x] = args.abundances[first + m];
    scales_of<float>(
        args, [&](int m) -> float& { return shares[m][threadIdx.x]; },
        [&](int m, float value) { args.out[first + m] = value; });
  }
}

}  // namespace

void scale(const ScaleArgs& args, const Launch& launch) {
  const Teams teams(1);
  launch_blocks(launch, teams.blocks(args.pixels), scale_kernel, args, teams);
}

}  // namespace hsiforge::BACKEND
