#include "cuda/launch.h"
#include "math/voronoi.h"

namespace hsiforge::BACKEND {
namespace {

KERNEL voronoi_kernel(VoronoiArgs args, Teams teams) {
  for (i64 row = teams.first_row(); row < args.count * args.height; row += teams.row_step()) {
    const i64 n = row / args.height, y = row - n * args.height;
    const i64* sites = args.sites_of(n);
    for (u32 x = teams.member(); x < args.width; x += teams.size()) {
      const u32 nearest = nearest_material(args, sites, args.square_of(n), y, x, x);
      float* out = args.out + (row * args.width + x) * args.materials;
      for (u32 material = 0; material < args.materials; ++material)
        out[material] = material == nearest;
    }
  }
}

}  // namespace

void voronoi(const VoronoiArgs& args, const Launch& launch) {
  const Teams teams(args.width);
  launch_blocks(launch, teams.blocks(args.count * args.height), voronoi_kernel, args, teams);
}

}  // namespace hsiforge::BACKEND
