#include "math/confine.h"

#include "cpu/parallel.h"

namespace hsiforge::BACKEND {

void confine(const ConfineArgs& args, const Launch& launch) {
  using V = Simd<float>;
  const i64 size = args.materials * args.bands;
  parallel_ranges(launch.threads, args.pixels, divide_up(kGrain, size), [&](i64 begin, i64 end) {
    for (i64 pixel = begin; pixel < end; ++pixel) {
      fetch_ahead(args.endmembers + pixel * size + size, size);
      for_vectors<float>(args.bands, [&](i64 band, i64 width) {
        float* first = args.endmembers + pixel * size + band;
        confine_bands<V>(
            args, pixel, [&](int m) { return load_up_to<V>(first + m * args.bands, width); },
            [&](int m, V value) { store_up_to(first + m * args.bands, value, width); });
      });
    }
  });
}

}  // namespace hsiforge::BACKEND
