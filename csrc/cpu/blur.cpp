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

// source(offset) gives where the `size` values begin that lie that many places away.
template <class Source>
HD void blur_run(const float* taps, i64 radius, float* to, i64 size, Source source) {
  constexpr int lanes = kLanes<float>;
  i64 i = 0;
  for (; i + Strip::kVectors * lanes <= size; i += Strip::kVectors * lanes) {
    fetch_ahead(source(radius) + i, Strip::kVectors * lanes);  // the only one not read lately
    fetch_ahead(to + i, Strip::kVectors * lanes);
    const Strip sums = blurred<Strip>(taps, radius, [&](i64 offset) {
      Strip strip;
      UNROLL for (int v = 0; v < Strip::kVectors; ++v) strip.parts[v] =
          load<V>(source(offset) + i + v * lanes);
      return strip;
    });
    UNROLL for (int v = 0; v < Strip::kVectors; ++v) store(to + i + v * lanes, sums.parts[v]);
  }
  for (; i < size; i += lanes) {
    const auto read = [&](i64 offset) { return load_up_to<V>(source(offset) + i, size - i); };
    store_up_to(to + i, blurred<V>(taps, radius, read), size - i);
  }
}

// Some pixels of a row of the output. `line` takes what the first pass makes for them.
void blur_pixels(const BlurArgs args, i64 row, i64 left, i64 pixels, float* line) {
  const i64 inner = args.inner, radius = args.radius, rows = args.height / args.step;
  const i64 n = row / rows, y = args.middle(row - n * rows);
  const i64 first = args.middle(left) - radius, end = args.middle(left + pixels - 1) + radius + 1;
  const i64 low = greater<i64>(first, 0), high = lesser(end, args.width);
  const float *taps = args.taps_of(n),
              *image = args.values + (n * args.height * args.width + low) * inner;
  const auto column = [=](i64 x) { return line + (x - first) * inner; };
  blur_run(taps, radius, column(low), (high - low) * inner, [&](i64 offset) {
    return image + clamp<i64>(y + offset, 0, args.height - 1) * args.width * inner;
  });
  for (i64 x = first; x < low; ++x) __builtin_memcpy(column(x), column(low), inner * sizeof(float));
  for (i64 x = high; x < end; ++x)
    __builtin_memcpy(column(x), column(high - 1), inner * sizeof(float));
  float* to = args.out + (row * (args.width / args.step) + left) * inner;
  const i64 together = args.step == 1 ? pixels : 1;
  for (i64 x = 0; x < pixels; x += together) {
    const float* middle = column(args.middle(left + x));
    blur_run(taps, radius, to + x * inner, together * inner,
             [=](i64 offset) { return middle + offset * inner; });
  }
}

}  // namespace

void blur(const BlurArgs& args, const Launch& launch) {
  // Long rows go in parts, so that the neighbouring rows are still in the cache.
  constexpr i64 kPart = 1 << 14;
  const i64 width = args.width / args.step, rows = args.count * (args.height / args.step);
  const i64 parts = divide_up(args.width, greater(divide_up(kPart, args.inner), 8 * args.radius));
  const i64 pixels = divide_up(width, parts),
            span = (pixels * args.step + 2 * args.radius) * args.inner;
  const i64 each = greater(divide_up(kGrain, span), divide_up(8 * args.radius, args.step));
  const Scratch<float> lines(launch.threads, span);
  parallel_for(launch.threads, divide_up(rows, each), [&](i64 item, int thread) {
    for (i64 left = 0; left < width; left += pixels) {
      for (i64 row = item * each; row < lesser(rows, (item + 1) * each); ++row) {
        blur_pixels(args, row, left, lesser(pixels, width - left), lines[thread]);
      }
    }
  });
}

}  // namespace hsiforge::BACKEND
