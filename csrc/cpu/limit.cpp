#include "math/limit.h"

#include "cpu/parallel.h"

namespace hsiforge::BACKEND {

// A piece of a scene is turned so that each vector holds one material of several pixels.
template <class T>
void limit(const LimitArgs<T>& args, const Launch& launch) {
  const i64 materials = args.materials, size = round_up(divide_up(2048, materials), kLanes<T>);
  const i64 pieces = divide_up(args.pixels, size);
  const int threads = args.count * args.pixels * materials < kGrain ? 1 : launch.threads;
  const Scratch<T> turned(threads, size * materials);
  parallel_for(threads, args.count * pieces, [&](i64 piece, int thread) {
    const i64 n = piece / pieces, first = piece % pieces * size;
    const i64 pixels = lesser(size, args.pixels - first),
              at = (n * args.pixels + first) * materials;
    const Limits<T> limits(args, n);
    T* planes = turned[thread];
    for (i64 m = 0; m < materials; ++m) {
      for (i64 i = 0; i < pixels; ++i) planes[m * size + i] = args.maps[at + i * materials + m];
    }
    for_vectors<T>(pixels, [&](i64 i, i64 count) {
      limits.apply([=](i32 m) { return load_up_to<Simd<T>>(planes + m * size + i, count); },
                   [=](i32 m, Simd<T> values) { store(planes + m * size + i, values); });
    });
    for (i64 m = 0; m < materials; ++m) {
      for (i64 i = 0; i < pixels; ++i) args.out[at + i * materials + m] = planes[m * size + i];
    }
  });
}

INSTANTIATE(limit, LimitArgs);

}  // namespace hsiforge::BACKEND
