#include "cpu/noise.h"

#include "cpu/parallel.h"

namespace hsiforge::BACKEND {

void add_noise_to_rows(const NoiseArgs& args, i64 n, i64 first_pixel, i64 rows, const float* from,
                       i64 from_stride) {
  const i64 bands = args.bands, scene = args.scenes[n];
  const u64 seed = args.seed;
  float* to = args.cube + (n * args.pixels + first_pixel) * bands;
  using V = Simd<float>;
  using Word = Simd<u32>;
  constexpr int lanes = kLanes<float>, kStretch = 32;
  for (i64 row = 0; row < rows; row += kQuad) {
    for (i64 start = 0; start < bands; start += kStretch * lanes) {
      const i64 count = lesser<i64>(kStretch * lanes, bands - start),
                vectors = divide_up(count, lanes);
      // Each stage is one long chain of dependent instructions. In loops of their own, they are
      // short enough for the processor to overlap several.
      Word words[kStretch][4];
      V noise[kStretch][kQuad];
      for (i64 v = 0; v < vectors; ++v) {
        const Word band = lane_numbers<Word>() + static_cast<u32>(start + v * lanes);
        fetch_ahead(to + row * bands + kQuad * (start + v * lanes), kQuad * lanes);
        draw_noise(seed, scene, args.origin + first_pixel + row, band, words[v]);
      }
      normal_quads(words, noise, vectors);
      for (i64 i = 0; i < lesser<i64>(kQuad, rows - row); ++i) {
        const float* clean = from + (row + i) * from_stride + start;
        float* noisy = to + (row + i) * bands + start;
        const float* sigmas = args.sigma + n * bands + start;
        const float* photons = args.photon ? args.photon + n * bands + start : nullptr;
        const float gain = args.gain ? args.gain[n * args.pixels + first_pixel + row + i] : 1;
        for_vectors<float>(count, [&](i64 band, i64 width) {
          const V signal = load_up_to<V>(clean + band, width);
          V sigma = load_up_to<V>(sigmas + band, width);
          if (photons)
            sigma = with_photon_noise(sigma, load_up_to<V>(photons + band, width), signal);
          store_up_to(noisy + band, signal + sigma * gain * noise[band / lanes][i], width);
        });
      }
    }
  }
}

void add_noise(const NoiseArgs& args, const Launch& launch) {
  const i64 rows = round_up(divide_up(kGrain / 4, args.bands), kQuad);
  const i64 pieces = divide_up(args.pixels, rows);
  parallel_for(launch.threads, args.count * pieces, [&](i64 item, int) {
    const i64 n = item / pieces, first = item % pieces * rows;
    const float* clean = args.cube + (n * args.pixels + first) * args.bands;
    add_noise_to_rows(args, n, first, lesser(rows, args.pixels - first), clean, args.bands);
  });
}

}  // namespace hsiforge::BACKEND
