#include "math/blur.h"

#include "cpu/parallel.h"

namespace hsiforge::BACKEND {
namespace {

using V = Simd<float>;

// Several vectors that share the work of finding each tap.
struct Strip {
  static constexpr int kVectors = 4;
  V parts[kVectors];

  HD friend Strip operator*(float tap, Strip strip) {
    UNROLL for (V& part : strip.parts) part *= tap;
    return strip;
  }
  HD void operator+=(const Strip& other) {
    UNROLL for (int v = 0; v < kVectors; ++v) parts[v] += other.parts[v];
  }
};

void blur_row(const BlurArgs args, i64 row, i64 begin, i64 end) {
  constexpr int lanes = kLanes<float>;
  const BlurRow source(args, row);
  const float* from = source.values;
  float* to = args.out + row * args.inner;
  i64 i = begin;
  for (; i + Strip::kVectors * lanes <= end; i += Strip::kVectors * lanes) {
    const Strip sums = blurred<Strip>(args, source, [&](i64 offset) {
      Strip strip;
      UNROLL for (int v = 0; v < Strip::kVectors; ++v) strip.parts[v] =
          load<V>(from + i + offset + v * lanes);
      return strip;
    });
    UNROLL for (int v = 0; v < Strip::kVectors; ++v) store(to + i + v * lanes, sums.parts[v]);
  }
  for (; i < end; i += lanes) {
    const auto read = [&](i64 offset) { return load_up_to<V>(from + i + offset, end - i); };
    store_up_to(to + i, blurred<V>(args, source, read), end - i);
  }
}

}  // namespace

void blur(const BlurArgs& args, const Launch& launch) {
  // Long rows go in columns, so that the neighbouring rows are still in the cache.
  constexpr i64 kColumn = 4096;
  const i64 rows = divide_up(kGrain * 4, lesser(args.inner, kColumn) + 32);
  parallel_ranges(launch.threads, args.outer * args.length / args.step, rows,
                  [&](i64 first, i64 last) {
                    for (i64 begin = 0; begin < args.inner; begin += kColumn) {
                      for (i64 row = first; row < last; ++row)
                        blur_row(args, row, begin, lesser(args.inner, begin + kColumn));
                    }
                  });
}

}  // namespace hsiforge::BACKEND
