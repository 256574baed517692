#include "cuda/launch.h"
#include "math/noise.h"

namespace hsiforge::BACKEND {
namespace {

KERNEL noise_kernel(NoiseArgs args, Teams teams, i64 quads) {
  for (i64 row = teams.first_row(); row < args.count * quads; row += teams.row_step()) {
    const i64 n = row / quads, first = (row - n * quads) * kQuad;
    for (i64 band = teams.member(); band < args.bands; band += teams.size()) {
      add_noise_in_place(args, n, first, band);
    }
  }
}

}  // namespace

void add_noise(const NoiseArgs& args, const Launch& launch) {
  const Teams teams(args.bands);
  const i64 quads = divide_up(args.pixels, kQuad);
  launch_blocks(launch, teams.blocks(args.count * quads), noise_kernel, args, teams, quads);
}

}  // namespace hsiforge::BACKEND
