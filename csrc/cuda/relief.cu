#include "cuda/launch.h"
#include "math/relief.h"

namespace hsiforge::BACKEND {
namespace {

constexpr int kPixels = 4 * kThreads;  // that share the drawing of a scene's features

KERNEL relief_kernel(const __grid_constant__ ReliefArgs args, i64 parts) {
  __shared__ Cliff cliffs[kMostFeatures];
  __shared__ Crater craters[kMostFeatures];
  const int pixels = args.height * args.width, width = args.width;
  for (i64 item = blockIdx.x; item < args.count * parts; item += gridDim.x) {
    const i64 n = item / parts;
    const int first = (item - n * parts) * kPixels;
    const Relief own(args, n);
    for (int i = threadIdx.x; i < own.cliffs; i += kThreads) cliffs[i] = own.cliff(i);
    for (int i = threadIdx.x; i < own.craters; i += kThreads) craters[i] = own.crater(i);
    __syncthreads();
    const float *ground = args.fields + 2 * n * args.rows * width,
                *bends = ground + args.rows * width;
    for (int at = first + threadIdx.x; at < lesser(pixels, first + kPixels); at += kThreads) {
      const float y = at / width, x = at % width;
      float height = own.tangent * ground[at];
      for (int i = 0; i < own.cliffs; ++i) {
        height += cliffs[i].height(y - args.height / 2.0f, x - width / 2.0f, bends[at]);
      }
      for (int i = 0; i < own.craters; ++i) height += craters[i].height(y, x);
      args.out[n * pixels + at] = height;
    }
    __syncthreads();
  }
}

KERNEL bowl_kernel(BowlArgs args, Teams teams) {
  for (i64 row = teams.first_row(); row < args.count * args.height; row += teams.row_step()) {
    const Bowl own(args, row / args.height);
    for (int x = teams.member(); x < args.width; x += teams.size()) {
      args.out[row * args.width + x] = own.height<double>(row % args.height, x);
    }
  }
}

}  // namespace

void relief(const ReliefArgs& args, const Launch& launch) {
  const i64 parts = divide_up(args.height * args.width, kPixels);
  launch_blocks(launch, args.count * parts, relief_kernel, args, parts);
}

void bowl(const BowlArgs& args, const Launch& launch) {
  const Teams teams(args.width);
  launch_blocks(launch, teams.blocks(args.count * args.height), bowl_kernel, args, teams);
}

}  // namespace hsiforge::BACKEND
