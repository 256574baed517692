#include "math/moments.h"

#include "cpu/parallel.h"
#include "cpu/tile.h"

namespace hsiforge::BACKEND {
namespace {

using V = Simd<float>;
constexpr int kWide = kLanes<float>;
constexpr int kLinesPerTile = 14;  // enough for the next run at 200 bands in double
static_assert(kMomentPadding % kWide == 0 && kMomentPadding % kTileRows == 0);

[[gnu::noinline]] void add_products(const float* run, i64 depth, i64 used, i64 side, double* out,
                                    Ahead ahead) {
  for_column_tiles(divide_up(used, kWide), [&]<int Vectors>(i64 first) {
    const i64 column = first * kWide;
    for (i64 row = 0; row < lesser(used, column + Vectors * kWide); row += kTileRows) {
      ahead.fetch(kLinesPerTile);
      V sums[kTileRows][Vectors] = {};
      accumulate_tile(sums, run + row, 1, side, run + column, side, depth);
      float tile[kTileRows][Vectors * kWide];
      UNROLL for (int i = 0; i < kTileRows * Vectors; ++i) {
        store(tile[i / Vectors] + i % Vectors * kWide, sums[i / Vectors][i % Vectors]);
      }
      for (int r = 0; r < kTileRows; ++r) {
        for (int c = 0; c < Vectors * kWide; ++c) out[(row + r) * side + column + c] += tile[r][c];
      }
    }
  });
}

}  // namespace

template <class T>
void moments(const MomentArgs<T>& given, const Launch& launch) {
  const i64 side = given.side();
  const Scratch<float> runs(launch.threads, kMomentRun * side);
  parallel_for(launch.threads, given.pieces, [&](i64 piece, int thread) {
    const MomentArgs<T> args = given;
    const i64 end = args.first_pixel(piece + 1);
    for (i64 first = args.first_pixel(piece); first < end; first += kMomentRun) {
      const i64 depth = lesser<i64>(kMomentRun, end - first);
      for (i64 k = 0; k < depth; ++k) {
        // Two loops, so that the first has no branch and is vectorised.
        float* __restrict row = runs[thread] + k * side;
        for (i64 band = 0; band < args.bands; ++band) row[band] = centred(args, first + k, band);
        for (i64 band = args.bands; band < side; ++band) row[band] = centred(args, first + k, band);
      }
      const Ahead next(args.spectra + (first + depth) * args.bands,
                       lesser(depth, end - first - depth) * args.bands);
      add_products(runs[thread], depth, args.bands + 1, side, args.out + piece * side * side, next);
    }
  });
}

INSTANTIATE(moments, MomentArgs);

}  // namespace hsiforge::BACKEND
