#include "math/voronoi.h"

#include "cpu/parallel.h"

namespace hsiforge::BACKEND {

void voronoi_sites(const SitesArgs& args, const Launch& launch) {
  const i64 each = args.grid.most_sites();
  parallel_ranges(launch.threads, args.grid.count * each, kGrain / 8, [&](i64 begin, i64 end) {
    for (i64 site = begin; site < end; ++site) place_site(args, site / each, site % each);
  });
}

void voronoi(const VoronoiArgs& args, const Launch& launch) {
  const i64 width = args.grid.width, materials = args.materials;
  const i64 rows = divide_up(kGrain / 8, width);
  parallel_ranges(
      launch.threads, args.grid.count * args.grid.height, rows, [&](i64 begin, i64 end) {
        for (i64 row = begin; row < end; ++row) {
          float* out = args.out + row * width * materials;
          __builtin_memset(out, 0, width * materials * sizeof(float));
          const i64 n = row / args.grid.height, y = row % args.grid.height,
                    square = args.grid.square_of(n);
          const i64* sites = args.sites_of(n);
          for (i64 left = 0; left < width; left += square) {
            const i64 right = lesser(width, left + square);
            for (i64 x = left; x < right; x += kLanes<u32>) {
              const auto nearest = nearest_material(
                  args, sites, square, y, left, lane_numbers<Simd<u32>>() + static_cast<u32>(x));
              for (i64 i = 0; i < lesser<i64>(kLanes<u32>, right - x); ++i) {
                if (nearest[i] < materials) out[(x + i) * materials + nearest[i]] = 1;
              }
            }
          }
        }
      });
}

}  // namespace hsiforge::BACKEND
