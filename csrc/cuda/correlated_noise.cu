// A block draws the noise of some pixels, a thread follows the bands of each, and all add it.
#include "cuda/draw.h"
#include "math/correlated_noise.h"

namespace hsiforge::BACKEND {
namespace {

constexpr int kShared = kMostCorrelatedBands + 1;

// An odd stride puts each pixel in another bank.
HD int stride_of(int bands) { return bands | 1; }

KERNEL correlated_noise_kernel(CorrelatedNoiseArgs args, int each, i64 parts) {
  __shared__ float noise[kShared];
  const NoiseArgs& own = args.noise;
  const int bands = own.bands, stride = stride_of(bands);
  for (i64 item = blockIdx.x; item < own.count * parts; item += gridDim.x) {
    const i64 n = item / parts, first = (item - n * parts) * each;
    const int pixels = lesser<i64>(each, own.pixels - first);
    const Stream stream{own.seed, own.scenes[n], static_cast<Stage>(args.stage)};
    for_draws<kNormal>(stream, (own.origin + first) * bands, pixels * bands,
                       [&](int i, float white) { noise[i / bands * stride + i % bands] = white; });
    __syncthreads();
    const Chain chain{args.chains[2 * n], args.chains[2 * n + 1]};
    for (int pixel = threadIdx.x; pixel < pixels; pixel += kThreads) {
      float last = 0, *values = noise + pixel * stride;
      for (int band = 0; band < bands; ++band)
        values[band] = last = chain.next(last, values[band], band);
    }
    __syncthreads();
    float* cube = own.cube + (n * own.pixels + first) * bands;
    for (int i = threadIdx.x; i < pixels * bands; i += kThreads) {
      const int pixel = i / bands, band = i % bands;
      float sigma = own.sigma[n * bands + band];
      if (own.photon) sigma = with_photon_noise(sigma, own.photon[n * bands + band], cube[i]);
      if (own.gain) sigma *= own.gain[n * own.pixels + first + pixel];
      cube[i] += sigma * noise[pixel * stride + band];
    }
    __syncthreads();
  }
}

}  // namespace

void add_correlated_noise(const CorrelatedNoiseArgs& args, const Launch& launch) {
  const int each = kShared / stride_of(args.noise.bands);
  const i64 parts = divide_up(args.noise.pixels, each);
  launch_blocks(launch, args.noise.count * parts, correlated_noise_kernel, args, each, parts);
}

}  // namespace hsiforge::BACKEND
