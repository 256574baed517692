#include "math/least_squares.h"

#include "cpu/parallel.h"
#include "cpu/place.h"

namespace hsiforge::BACKEND {
namespace {

template <class Size>
void solve_pixels(const LeastSquaresArgs args, Size size, i64 begin, i64 end) {
  const SharedEndmembers<Size> problem{size, args.gram, args.sum_to_one != 0};
  const int materials = size.materials;
  for (i64 first = begin; first < end; first += kLanes<double>) {
    const Place<double> at{first, lesser<i64>(kLanes<double>, end - first)};
    Simd<double> q[Size::kRoom], a[Size::kRoom];
    for (int m = 0; m < materials; ++m)
      q[m] = at.load(args.products + m, materials) - args.offset_of(m);
    solve_least_squares(problem, q, a);
    for (i64 lane = 0; lane < at.count; ++lane) {
      for (int m = 0; m < materials; ++m) args.out[(first + lane) * materials + m] = a[m][lane];
    }
  }
}

}  // namespace

void least_squares(const LeastSquaresArgs& args, const Launch& launch) {
  const i64 rows = round_up(divide_up(kGrain / 4, args.materials * args.materials), kLanes<double>);
  with_materials(args.materials, [&](auto size) {
    parallel_ranges(launch.threads, args.pixels, rows,
                    [&](i64 begin, i64 end) { solve_pixels(args, size, begin, end); });
  });
}

}  // namespace hsiforge::BACKEND
