// Each lane follows the bands of one pixel.
#include "math/correlated_noise.h"

#include "cpu/draw.h"
#include "cpu/parallel.h"
#include "cpu/transpose.h"

namespace hsiforge::BACKEND {
namespace {

using V = Simd<float>;
constexpr int kPixels = kLanes<float>;

// There is room for kPixels of them, and for one vector more.
void correlate(float* noise, i64 bands, Chain chain) {
  V last{};
  for_vectors<float>(bands, [&](i64 band, i64 count) {
    V square[kPixels];
    UNROLL for (int i = 0; i < kPixels; ++i) square[i] = load<V>(noise + i * bands + band);
    transpose(square);
    UNROLL for (int i = 0; i < kPixels; ++i) square[i] = last =
        chain.next(last, square[i], band + i);
    transpose(square);
    UNROLL for (int i = 0; i < kPixels; ++i)
        store_up_to(noise + i * bands + band, square[i], count);
  });
}

void add_to_pixel(const NoiseArgs& args, i64 n, i64 pixel, const float* noise) {
  const i64 bands = args.bands;
  float* cube = args.cube + (n * args.pixels + pixel) * bands;
  const float *sigmas = args.sigma + n * bands,
              *photons = args.photon ? args.photon + n * bands : nullptr;
  const float gain = args.gain ? args.gain[n * args.pixels + pixel] : 1;
  fetch_ahead(cube, bands);
  for_vectors<float>(bands, [&](i64 band, i64 count) {
    const auto at = [&](const float* row) { return load_up_to<V>(row + band, count); };
    const V signal = at(cube),
            sigma = photons ? with_photon_noise(at(sigmas), at(photons), signal) : at(sigmas);
    store_up_to(cube + band, signal + sigma * gain * at(noise), count);
  });
}

}  // namespace

void add_correlated_noise(const CorrelatedNoiseArgs& args, const Launch& launch) {
  const NoiseArgs& own = args.noise;
  const i64 bands = own.bands, each = round_up(divide_up(kGrain / 16, bands), kPixels);
  const i64 pieces = divide_up(own.pixels, each);
  const Scratch<float> scratch(launch.threads, each * bands + kDrawSpare + kPixels);
  parallel_for(launch.threads, own.count * pieces, [&](i64 item, int thread) {
    const i64 n = item / pieces, first = item % pieces * each,
              pixels = lesser(each, own.pixels - first);
    const Stream stream{own.seed, own.scenes[n], static_cast<Stage>(args.stage)};
    float* noise = draw_into(scratch[thread], stream, kNormal, (own.origin + first) * bands,
                             round_up(pixels, kPixels) * bands);
    for (i64 pixel = 0; pixel < pixels; ++pixel, noise += bands) {
      if (pixel % kPixels == 0)
        correlate(noise, bands, {args.chains[2 * n], args.chains[2 * n + 1]});
      add_to_pixel(own, n, first + pixel, noise);
    }
  });
}

}  // namespace hsiforge::BACKEND
