// A few pixels at a time, whose spectra stay in the first cache until their noise is added.
#include "math/expand.h"

#include "cpu/noise.h"
#include "cpu/parallel.h"
#include "cpu/tile.h"

namespace hsiforge::BACKEND {
namespace {

using V = Simd<float>;
constexpr int kWide = kLanes<float>;
constexpr int kRows = 16;
constexpr int kBlock = 16 * kRows;
static_assert(kRows % kTileRows == 0 && kRows % kQuad == 0);

[[gnu::noinline]] void multiply(const ExpandArgs& args, const float* rows, float* to, Ahead ahead) {
  const i64 depth = args.depth, stride = round_up(args.bands, kBasisPadding);
  const float* basis = args.basis;
  const V ceiling = splat<V>(args.ceiling);
  for_column_tiles(divide_up(args.bands, kWide), [&]<int Vectors>(i64 first) {
    for (int row = 0; row < kRows; row += kTileRows) {
      ahead.fetch(kTileRows * Vectors * kWide / 16);
      V sums[kTileRows][Vectors] = {};
      accumulate_tile(sums, rows + row * depth, depth, 1, basis + first * kWide, stride, depth);
      UNROLL for (int r = 0; r < kTileRows; ++r) {
        UNROLL for (int v = 0; v < Vectors; ++v) {
          store(to + (row + r) * stride + (first + v) * kWide, clamp(sums[r][v], V{}, ceiling));
        }
      }
    }
  });
}

}  // namespace

void expand(const ExpandArgs& args, const Launch& launch) {
  const i64 bands = args.bands, stride = round_up(bands, kBasisPadding);
  const i64 blocks = divide_up(args.pixels, kBlock);
  const Scratch<float> scratch(launch.threads, kRows * stride);
  parallel_for(launch.threads, args.count * blocks, [&](i64 item, int thread) {
    const i64 n = item / blocks, start = item % blocks * kBlock;
    float* clean = scratch[thread];
    for (i64 first = start; first < lesser(start + kBlock, args.pixels); first += kRows) {
      const i64 count = lesser<i64>(kRows, args.pixels - first), pixel = n * args.pixels + first;
      const float* rows = args.rows + pixel * args.depth;
      float last[kRows * kMaxDepth];
      if (count < kRows) {
        for (i64 i = 0; i < kRows * args.depth; ++i) last[i] = i < count * args.depth ? rows[i] : 0;
      }
      float* out = args.cube + pixel * bands;
      fetch_ahead(rows, kRows * args.depth);
      multiply(args, count < kRows ? last : rows, clean, Ahead(out, count * bands));
      if (args.sigma) {
        add_noise_to_rows(noise_of(args), n, first, count, clean, stride);
        continue;
      }
      for (i64 row = 0; row < count; ++row) {
        __builtin_memcpy(out + row * bands, clean + row * stride, bands * sizeof(float));
      }
    }
  });
}

}  // namespace hsiforge::BACKEND
