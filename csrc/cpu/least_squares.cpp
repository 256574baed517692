#include "math/least_squares.h"

#include "cpu/parallel.h"

namespace hsiforge::BACKEND {

void least_squares(const LeastSquaresArgs& args, const Launch& launch) {
  const i64 materials = args.materials;
  const i64 rows = round_up(divide_up(kGrain / 8, materials * materials), kLanes<double>);
  parallel_ranges(launch.threads, args.pixels, rows, [&](i64 begin, i64 end) {
    for_vectors<double>(end - begin, [&](i64 first, i64 count) {
      Simd<double> q[kMaxMaterials], a[kMaxMaterials];
      const i64 start = (begin + first) * materials;
      for (int lane = 0; lane < kLanes<double>; ++lane) {
        const double* pixel = args.products + start + lesser<i64>(lane, count - 1) * materials;
        for (i64 m = 0; m < materials; ++m) q[m][lane] = pixel[m];
      }
      solve_least_squares(args, q, a);
      for (i64 lane = 0; lane < count; ++lane) {
        for (i64 m = 0; m < materials; ++m) args.out[start + lane * materials + m] = a[m][lane];
      }
    });
  });
}

}  // namespace hsiforge::BACKEND
