#include "math/voronoi.h"

#include "cpu/parallel.h"

namespace hsiforge::BACKEND {

void voronoi(const VoronoiArgs& args, const Launch& launch) {
  const i64 width = args.width, materials = args.materials;
  const i64 rows = divide_up(kGrain / 8, width);
  parallel_ranges(launch.threads, args.count * args.height, rows, [&](i64 begin, i64 end) {
    for (i64 row = begin; row < end; ++row) {
      float* out = args.out + row * width * materials;
      __builtin_memset(out, 0, width * materials * sizeof(float));
      const i64 n = row / args.height, y = row % args.height, square = args.square_of(n);
      const i64* sites = args.sites_of(n);
      for (i64 left = 0; left < width; left += square) {
        const i64 right = lesser(width, left + square);
        for (i64 x = left; x < right; x += kLanes<u32>) {
          const auto nearest = nearest_material(args, sites, square, y, left,
                                                lane_numbers<Simd<u32>>() + static_cast<u32>(x));
          for (i64 i = 0; i < lesser<i64>(kLanes<u32>, right - x); ++i) {
            if (nearest[i] < materials) out[(x + i) * materials + nearest[i]] = 1;
          }
        }
      }
    }
  });
}

}  // namespace hsiforge::BACKEND
