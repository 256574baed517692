// A warp owns 8 pixels, with its lanes along the bands. Their rows wait in shared memory, and the
// basis, which every warp reads alike, in the cache.
#include "cuda/launch.h"
#include "math/expand.h"

namespace hsiforge::BACKEND {
namespace {

constexpr int kRows = 8;
constexpr int kColumns = 2;

KERNEL expand_kernel(const __grid_constant__ ExpandArgs args, i64 groups) {
  __shared__ Pack<float, kRows> staged[kWarps][kMaxDepth];
  const int lane = threadIdx.x % kWarp, warp = threadIdx.x / kWarp, depth = args.depth;
  const i64 bands = args.bands, stride = round_up(bands, kBasisPadding);
  const i64 step = static_cast<i64>(gridDim.x) * kWarps;
  for (i64 item = static_cast<i64>(blockIdx.x) * kWarps + warp; item < args.count * groups;
       item += step) {
    const i64 n = item / groups, first = (item - n * groups) * kRows,
              pixel = n * args.pixels + first;
    const int count = lesser<i64>(kRows, args.pixels - first);
    __syncwarp();
    for (int k = lane; k < depth; k += kWarp) {
      UNROLL for (int r = 0; r < kRows; ++r) {
        staged[warp][k][r] = r < count ? args.rows[(pixel + r) * depth + k] : 0;
      }
    }
    __syncwarp();
    for (i64 start = lane; start < bands; start += kColumns * kWarp) {
      float sums[kColumns][kRows] = {};
      UNROLL_A_LITTLE for (int k = 0; k < depth; ++k) {
        const Pack<float, kRows> x = staged[warp][k];
        UNROLL for (int c = 0; c < kColumns; ++c) {
          const float w = args.basis[k * stride + lesser(start + c * kWarp, bands - 1)];
          UNROLL for (int r = 0; r < kRows; ++r) sums[c][r] += x[r] * w;
        }
      }
      UNROLL for (int c = 0; c < kColumns; ++c) {
        const i64 band = start + c * kWarp;
        if (band >= bands) continue;
        UNROLL for (int r = 0; r < kRows; ++r) sums[c][r] =
            clamp<float>(sums[c][r], 0, args.ceiling);
        UNROLL for (int r = 0; r < kRows; r += kQuad) {
          if (args.sigma) add_noise_to_quad(noise_of(args), n, first + r, band, sums[c] + r);
        }
        UNROLL for (int r = 0; r < kRows; ++r) {
          if (r < count) args.cube[(pixel + r) * bands + band] = sums[c][r];
        }
      }
    }
  }
}

}  // namespace

void expand(const ExpandArgs& args, const Launch& launch) {
  const i64 groups = divide_up(args.pixels, kRows);
  launch_blocks(launch, divide_up(args.count * groups, kWarps), expand_kernel, args, groups);
}

}  // namespace hsiforge::BACKEND
