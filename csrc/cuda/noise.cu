#include "cuda/launch.h"
#include "math/noise.h"

namespace hsiforge::BACKEND {
namespace {

KERNEL noise_kernel(NoiseArgs args, Teams teams, i64 quads) {
  for (i64 row = teams.first_row(); row < args.count * quads; row += teams.row_step()) {
    const i64 n = row / quads, first = (row - n * quads) * kQuad, scene = args.scenes[n];
    float* cube = args.cube + (n * args.pixels + first) * args.bands;
    for (i64 band = teams.member(); band < args.bands; band += teams.size()) {
      float clean[kQuad] = {}, noise[kQuad];
      UNROLL for (int i = 0; i < kQuad; ++i) {
        if (first + i < args.pixels) clean[i] = cube[i * args.bands + band];
      }
      u32 words[4];
      draw_noise(args.seed, scene, args.origin + first, static_cast<u32>(band), words);
      normal_quad(words, noise);
      UNROLL for (int i = 0; i < kQuad; ++i) {
        float sigma = args.sigma[n * args.bands + band];
        if (args.photon)
          sigma = with_photon_noise(sigma, args.photon[n * args.bands + band], clean[i]);
        if (first + i < args.pixels) cube[i * args.bands + band] = clean[i] + sigma * noise[i];
      }
    }
  }
}

}  // namespace

void add_noise(const NoiseArgs& args, const Launch& launch) {
  const Teams teams(args.bands);
  const i64 quads = divide_up(args.pixels, kQuad);
  launch_blocks(launch, teams.blocks(args.count * quads), noise_kernel, args, teams, quads);
}

}  // namespace hsiforge::BACKEND
