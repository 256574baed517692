#include "cpu/noise.h"

#include "cpu/parallel.h"

namespace hsiforge::BACKEND {

void add_noise_to_rows(const float* from, i64 from_stride, float* to, i64 rows, i64 bands,
                       float sigma, u64 seed, i64 scene, i64 first_pixel) {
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
        draw_noise(seed, scene, first_pixel + row, band, words[v]);
      }
      normal_quads(words, noise, vectors);
      for (i64 i = 0; i < lesser<i64>(kQuad, rows - row); ++i) {
        const float* clean = from + (row + i) * from_stride + start;
        float* noisy = to + (row + i) * bands + start;
        for (i64 band = 0; band < count; band += lanes) {
          const V value =
              load_up_to<V>(clean + band, count - band) + sigma * noise[band / lanes][i];
          store_up_to(noisy + band, value, count - band);
        }
      }
    }
  }
}

void add_noise(const NoiseArgs& args, const Launch& launch) {
  const i64 rows = round_up(divide_up(kGrain / 4, args.bands), kQuad);
  const i64 pieces = divide_up(args.pixels, rows);
  parallel_for(launch.threads, args.count * pieces, [&](i64 item, int) {
    const i64 n = item / pieces, first = item % pieces * rows;
    float* cube = args.cube + (n * args.pixels + first) * args.bands;
    add_noise_to_rows(cube, args.bands, cube, lesser(rows, args.pixels - first), args.bands,
                      args.sigma[n], args.seed, args.scenes[n], first);
  });
}

}  // namespace hsiforge::BACKEND
