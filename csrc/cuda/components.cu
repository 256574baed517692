// Each thread draws one pixel. The warp then goes through its pixels together, with lanes along the
// components, so that the modes' tables are read and the rows written in whole lines.
#include "cuda/launch.h"
#include "math/components.h"

namespace hsiforge::BACKEND {
namespace {

static_assert(kComponents == kWarp && kMaxMaterials <= kWarp);

// Each thread draws the nodes around its own pixel.
struct Nodes {
  const ComponentsArgs& args;
  i64 n;

  DEVICE Lattice lattice(int o) const {
    return stretched(args.model.steps + 4 * o, Controls(args, n).texture);
  }

  DEVICE void normals(int o, const Corner<u32> (&corners)[3], float (&found)[3][4]) const {
    UNROLL for (int c = 0; c < 3; ++c) {
      u32 words[4];
      draw_node(args.seed, args.scenes[n], 0, o, corners[c].node, words);
      normal_quad(words, found[c]);
    }
  }
};

KERNEL_SHARING(2) components_kernel(const __grid_constant__ ComponentsArgs args) {
  __shared__ float slots[kSlots][kThreads];
  __shared__ int leaders[kThreads];
  const int materials = args.model.materials, lane = threadIdx.x % kWarp, base = threadIdx.x - lane;
  const i64 total = args.count * args.pixels, step = static_cast<i64>(gridDim.x) * kThreads;
  for (i64 first = static_cast<i64>(blockIdx.x) * kThreads + base; first < total; first += step) {
    const i64 own = lesser(first + lane, total - 1), n = own / args.pixels;
    const float* abundances = args.abundances + own * materials;
    leaders[threadIdx.x] = leader_of(abundances, materials);
    draw_pixels<float>(
        args, n, static_cast<u32>(args.origin + own - n * args.pixels), leaders[threadIdx.x],
        [=](int m) { return abundances[m]; }, Nodes{args, n},
        [&](int i) -> float& { return slots[i][threadIdx.x]; });
    __syncwarp();
    for (int at = 0; at < lesser<i64>(kWarp, total - first); ++at) {
      const i64 pixel = first + at;
      const auto slot = [&](int i) { return slots[i][base + at]; };
      const auto whiten = [&](i64 mode, float (&z)[kContext]) {
        const int j = lane % kContext;
        const float own =
            within(whitened(args.model, mode, j, slot, [=](const float* row) { return row[j]; }),
                   kFarthest);
        UNROLL for (int i = 0; i < kContext; ++i) z[i] = __shfl_xor_sync(~0u, own, i ^ j);
      };
      const float found = components_of<float>(
          args, pixel, leaders[base + at], [=](const float* from) { return from[lane]; }, slot,
          whiten);
      const float change = sum_over_threads(found * args.model.brightness[lane], kWarp);
      const float size = size_of(args, pixel, slot(kSizeSlot), change);
      float* row = args.rows + pixel * (kComponents - 1 + materials);
      if (lane < kComponents - 1) {
        row[lane] = size * found;
      } else {
        args.gain[pixel] = gain_of(found);
      }
      if (lane < materials)
        row[kComponents - 1 + lane] = weight_of(args, pixel, lane, slot(kImpuritySlot));
      if (lane < kCodes + 2) args.codes[pixel * (kCodes + 2) + lane] = code_of(lane, size, slot);
    }
    __syncwarp();
  }
}

}  // namespace

void components(const ComponentsArgs& args, const Launch& launch) {
  launch_blocks(launch, divide_up(args.count * args.pixels, kThreads), components_kernel, args);
}

}  // namespace hsiforge::BACKEND
