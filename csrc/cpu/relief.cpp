#include "math/relief.h"

#include "cpu/parallel.h"

namespace hsiforge::BACKEND {
namespace {

using V = Simd<float>;

void add_crater(const Crater crater, i64 top, i64 bottom, i64 width, float* map) {
  const float reach = Crater::kReach * crater.radius + 1;
  const auto within = [](float place, i64 low, i64 high) { return clamp<i64>(place, low, high); };
  const i64 left = within(crater.column - reach, 0, width),
            right = within(crater.column + reach, 0, width);
  for (i64 y = within(crater.row - reach, top, bottom); y < within(crater.row + reach, top, bottom);
       ++y) {
    for (i64 x = left; x < right; x += kLanes<float>) {
      float* at = map + y * width + x;
      const V height = crater.height(y, lane_numbers<V>() + float(x));
      store_up_to(at, load_up_to<V>(at, right - x) + height, right - x);
    }
  }
}

}  // namespace

void relief(const ReliefArgs& args, const Launch& launch) {
  const i64 width = args.width, rows = divide_up(kGrain / 2, width),
            strips = divide_up(args.height, rows);
  parallel_for(launch.threads, args.count * strips, [&](i64 item, int) {
    const i64 n = item / strips, top = item % strips * rows,
              bottom = lesser(args.height, top + rows);
    const Relief own(args, n);
    const float *ground = args.fields + 2 * n * args.rows * width,
                *bends = ground + args.rows * width;
    float* map = args.out + n * args.height * width;
    for (i64 i = top * width; i < bottom * width; ++i) map[i] = own.tangent * ground[i];
    for (int i = 0; i < own.cliffs; ++i) {
      const Cliff cliff = own.cliff(i);
      for (i64 y = top; y < bottom; ++y) {
        for_vectors<float>(width, [&](i64 x, i64 count) {
          const auto at = [&](const float* values) {
            return load_up_to<V>(values + y * width + x, count);
          };
          const V right = lane_numbers<V>() + (x - width / 2.0f);
          const V height = cliff.height(y - args.height / 2.0f, right, at(bends));
          store_up_to(map + y * width + x, at(map) + height, count);
        });
      }
    }
    for (int i = 0; i < own.craters; ++i) add_crater(own.crater(i), top, bottom, width, map);
  });
}

void bowl(const BowlArgs& args, const Launch& launch) {
  const i64 rows = args.count * args.height;
  parallel_ranges(launch.threads, rows, divide_up(kGrain, args.width), [&](i64 begin, i64 end) {
    for (i64 row = begin; row < end; ++row) {
      const Bowl own(args, row / args.height);
      const double y = row % args.height;
      float* to = args.out + row * args.width;
      for_vectors<double>(args.width, [&](i64 x, i64 count) {
        const auto heights = own.height(y, lane_numbers<Simd<double>>() + double(x));
        for (int i = 0; i < count; ++i) to[x + i] = heights[i];
      });
    }
  });
}

}  // namespace hsiforge::BACKEND
