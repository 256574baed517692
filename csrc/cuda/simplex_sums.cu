// A warp has one part of the pixels, and adds to its sums in a fixed order.
#include "cuda/launch.h"
#include "math/simplex_sums.h"

namespace hsiforge::BACKEND {
namespace {

// Past the last pixel it has no weight, but goes on, because the whole warp must shuffle.
struct Pixel {
  i64 index;
  bool inside;
  DEVICE double load(const double* map) const { return inside ? map[index] : 0; }
  DEVICE void store(double* map, double value) const {
    if (inside) map[index] = value;
  }
};

template <class Size>
KERNEL simplex_sums_kernel(SimplexSumsArgs args, Size size, Teams warps, i64 parts) {
  const int lane = warps.member();
  for (i64 part = warps.first_row(); part < parts; part += warps.row_step()) {
    double* sums = args.out + part * args.entries();
    const i64 begin = part * kPixelsOfASum, end = lesser(args.pixels, begin + kPixelsOfASum);
    for (i64 first = begin; first < end; first += kWarp) {
      add_pixel(args, size, Pixel{first + lane, first + lane < end}, [&](int entry, double value) {
        value = sum_over_threads(value, kWarp);
        if (lane == 0) sums[entry] = first == begin ? value : sums[entry] + value;
      });
    }
    __syncwarp();
    for (int entry = lane; entry < args.entries(); entry += kWarp) {
      if (const int twin = summed_entry(args, entry); twin != entry) sums[entry] = sums[twin];
    }
  }
}

}  // namespace

void simplex_sums(const SimplexSumsArgs& args, const Launch& launch) {
  const Teams warps(kWarp);
  const i64 parts = divide_up(args.pixels, kPixelsOfASum);
  with_materials(args.materials, [&]<class Size>(Size size) {
    launch_blocks(launch, warps.blocks(parts), simplex_sums_kernel<Size>, args, size, warps, parts);
  });
}

}  // namespace hsiforge::BACKEND
