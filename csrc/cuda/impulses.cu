#include "cuda/draw.h"
#include "math/impulses.h"

namespace hsiforge::BACKEND {
namespace {

constexpr int kValues = 16 * kThreads;

KERNEL impulses_kernel(ImpulsesArgs args, i64 parts) {
  const i64 size = args.pixels * args.bands;
  for (i64 item = blockIdx.x; item < args.count * parts; item += gridDim.x) {
    const i64 n = item / parts, first = (item - n * parts) * kValues, start = n * size + first;
    const Stream stream{args.seed, args.scenes[n], static_cast<Stage>(args.stage)};
    const u32 bands = args.bands, first_band = first % args.bands;
    const int count = lesser<i64>(kValues, size - first);
    for_draws<kUniform>(stream, args.origin * bands + first, count, [&](int i, float rank) {
      const float share = args.shares[n * bands + (first_band + i) % bands];
      args.hits[start + i] = rank < share;
      if (rank < share) args.cube[start + i] = impulse(rank, share);
    });
  }
}

}  // namespace

void add_impulses(const ImpulsesArgs& args, const Launch& launch) {
  const i64 parts = divide_up(args.pixels * args.bands, kValues);
  launch_blocks(launch, args.count * parts, impulses_kernel, args, parts);
}

}  // namespace hsiforge::BACKEND
