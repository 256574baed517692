#include "cuda/launch.h"
#include "math/voronoi.h"

namespace hsiforge::BACKEND {
namespace {

KERNEL sites_kernel(SitesArgs args, Teams teams) {
  const i64 each = args.grid.most_sites();
  for (i64 site = teams.first_row(); site < args.grid.count * each; site += teams.row_step()) {
    place_site(args, site / each, site % each);
  }
}

KERNEL voronoi_kernel(VoronoiArgs args, Teams teams) {
  for (i64 row = teams.first_row(); row < args.grid.count * args.grid.height;
       row += teams.row_step()) {
    const i64 n = row / args.grid.height, y = row - n * args.grid.height;
    const i64* sites = args.sites_of(n);
    for (u32 x = teams.member(); x < args.grid.width; x += teams.size()) {
      const u32 nearest = nearest_material(args, sites, args.grid.square_of(n), y, x, x);
      float* out = args.out + (row * args.grid.width + x) * args.materials;
      for (u32 material = 0; material < args.materials; ++material)
        out[material] = material == nearest;
    }
  }
}

}  // namespace

void voronoi_sites(const SitesArgs& args, const Launch& launch) {
  const Teams teams(1);
  launch_blocks(launch, teams.blocks(args.grid.count * args.grid.most_sites()), sites_kernel, args,
                teams);
}

void voronoi(const VoronoiArgs& args, const Launch& launch) {
  const Teams teams(args.grid.width);
  launch_blocks(launch, teams.blocks(args.grid.count * args.grid.height), voronoi_kernel, args,
                teams);
}

}  // namespace hsiforge::BACKEND
