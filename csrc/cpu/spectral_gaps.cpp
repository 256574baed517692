#include "math/spectral_gaps.h"

#include "cpu/parallel.h"

namespace hsiforge::BACKEND {

template <class T>
void spectral_gaps(const SpectralGapsArgs<T>& args, const Launch& launch) {
  using Wide = Simd<double>;
  constexpr int kParts = kLanes<T> / kLanes<double>;
  const i64 bands = args.bands;
  parallel_ranges(launch.threads, args.pairs, divide_up(kGrain, bands), [&](i64 begin, i64 end) {
    for (i64 pair = begin; pair < end; ++pair) {
      const T *first = args.first_of(pair), *second = args.second_of(pair);
      Wide sums[3] = {};
      for_vectors<T>(bands, [&](i64 band, i64 count) __attribute__((always_inline)) {
        fetch_ahead(first + band), fetch_ahead(second + band);
        const Simd<T> values[] = {load_up_to<Simd<T>>(first + band, count),
                                  load_up_to<Simd<T>>(second + band, count)};
        Like<T, Wide> parts[2][kParts];
        __builtin_memcpy(parts, values, sizeof values);
        UNROLL for (int part = 0; part < kParts; ++part) {
          add_squares(sums, convert<double>(parts[0][part]), convert<double>(parts[1][part]));
        }
      });
      UNROLL for (int i = 0; i < 3; ++i) args.out[3 * pair + i] = sum_lanes(sums[i]);
    }
  });
}

INSTANTIATE(spectral_gaps, SpectralGapsArgs);

}  // namespace hsiforge::BACKEND
