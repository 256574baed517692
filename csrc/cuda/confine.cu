#include "cuda/launch.h"
#include "math/confine.h"

namespace hsiforge::BACKEND {
namespace {

KERNEL confine_kernel(ConfineArgs args, Teams teams) {
  for (i64 pixel = teams.first_row(); pixel < args.pixels; pixel += teams.row_step()) {
    for (i64 band = teams.member(); band < args.bands; band += teams.size()) {
      float* first = args.endmembers + pixel * args.materials * args.bands + band;
      confine_bands<float>(
          args, pixel, [&](int m) { return first[m * args.bands]; },
          [&](int m, float value) { first[m * args.bands] = value; });
    }
  }
}

}  // namespace

void confine(const ConfineArgs& args, const Launch& launch) {
  const Teams teams(args.bands);
  launch_blocks(launch, teams.blocks(args.pixels), confine_kernel, args, teams);
}

}  // namespace hsiforge::BACKEND
