#include "math/simplex_sums.h"

#include "cpu/parallel.h"
#include "cpu/place.h"

namespace hsiforge::BACKEND {
namespace {

using V = Simd<double>;

template <class Size>
void sum_part(const SimplexSumsArgs args, Size size, i64 part, V* sums) {
  const i64 end = lesser(args.pixels, (part + 1) * kPixelsOfASum);
  for (int entry = 0; entry < args.entries(); ++entry) sums[entry] = V{};
  for (i64 pixel = part * kPixelsOfASum; pixel < end; pixel += kLanes<double>) {
    add_pixel(args, size, Place<double>{pixel, end - pixel},
              [=](int entry, V value) { sums[entry] += value; });
  }
  for (int entry = 0; entry < args.entries(); ++entry) {
    args.out[part * args.entries() + entry] = sum_lanes(sums[summed_entry(args, entry)]);
  }
}

}  // namespace

void simplex_sums(const SimplexSumsArgs& args, const Launch& launch) {
  const Scratch<V> sums(launch.threads, args.entries());
  with_materials(args.materials, [&](auto size) {
    parallel_for(launch.threads, divide_up(args.pixels, kPixelsOfASum),
                 [&](i64 part, int thread) { sum_part(args, size, part, sums[thread]); });
  });
}

}  // namespace hsiforge::BACKEND
