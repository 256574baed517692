#include "cpu/noise.h"

#include "cpu/parallel.h"

namespace hsiforge::BACKEND {
namespace {

using V = Simd<float>;
using Word = Simd<u32>;
constexpr int kWide = kLanes<float>, kStretch = 32;

// For the pixels, up to kQuad, that share their draws.
template <bool Photons>
HD void add_noise_to_quad_rows(const NoiseArgs& args, i64 n, i64 first_pixel, int rows,
                               const float* from, i64 from_stride) {
  const i64 bands = args.bands, scene = args.scenes[n], pixel = n * args.pixels + first_pixel;
  float* to = args.cube + pixel * bands;
  float gains[kQuad];
  UNROLL for (int i = 0; i < kQuad; ++i) gains[i] =
      args.gain && i < rows ? args.gain[pixel + i] : 1;
  for (i64 start = 0; start < bands; start += kStretch * kWide) {
    const i64 count = lesser<i64>(kStretch * kWide, bands - start),
              vectors = divide_up(count, kWide);
    // Each stage is one long chain of dependent instructions. In loops of their own, they are
    // short enough for the processor to overlap several.
    Word words[kStretch][4];
    V radii[kStretch][2];
    for (i64 v = 0; v < vectors; ++v) {
      const Word band = lane_numbers<Word>() + static_cast<u32>(start + v * kWide);
      fetch_ahead(to + kQuad * (start + v * kWide), kQuad * kWide);
      draw_noise(args.seed, scene, args.origin + first_pixel, band, words[v]);
    }
    for (i64 v = 0; v < vectors; ++v) {
      UNROLL for (int i = 0; i < 2; ++i) radii[v][i] = normal_radius(words[v][2 * i]);
    }
    for_vectors<float>(count, [&](i64 at, i64 width) __attribute__((always_inline)) {
      const i64 v = at / kWide, band = start + at;
      const V sigma = load_up_to<V>(args.sigma + n * bands + band, width);
      const V photon = Photons ? load_up_to<V>(args.photon + n * bands + band, width) : V{};
      V noise[kQuad];
      UNROLL for (int i = 0; i < kQuad; i += 2) {
        normal_pair(radii[v][i / 2], words[v][i + 1], noise[i], noise[i + 1]);
      }
      UNROLL for (int i = 0; i < kQuad; ++i) {
        if (i >= rows) break;
        const V signal = load_up_to<V>(from + i * from_stride + band, width);
        const V own = Photons ? with_photon_noise(sigma, photon, signal) : sigma;
        store_up_to(to + i * bands + band, signal + own * gains[i] * noise[i], width);
      }
    });
  }
}

}  // namespace

void add_noise_to_rows(const NoiseArgs& given, i64 n, i64 first_pixel, i64 rows, const float* from,
                       i64 from_stride) {
  const NoiseArgs args = given;  // which no store can then be taken to change
  for (i64 row = 0; row < rows; row += kQuad, from += kQuad * from_stride) {
    const int count = lesser<i64>(kQuad, rows - row);
    if (args.photon) {
      add_noise_to_quad_rows<true>(args, n, first_pixel + row, count, from, from_stride);
    } else {
      add_noise_to_quad_rows<false>(args, n, first_pixel + row, count, from, from_stride);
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
