#include "math/nmf.h"

#include "cpu/mix.h"
#include "cpu/parallel.h"
#include "cpu/tile.h"

namespace hsiforge::BACKEND {
namespace {

using V = Simd<float>;
constexpr int kWide = kLanes<float>, kRows = 4;

// out[m, :] += the sum over the run of shares[k, m] * values[k, :], for `columns` in whole vectors.
[[gnu::noinline]] void add_weighted(const float* shares, const float* values, i64 stride,
                                    i64 columns, i64 depth, i64 materials, float* out,
                                    i64 out_stride) {
  for (i64 m = 0; m < materials; m += kRows) {
    for_column_tiles(divide_up(columns, kWide), [&]<int Vectors>(i64 first) {
      V sums[kRows][Vectors] = {};
      accumulate_tile(sums, shares + m, 1, kMaxMaterials, values + first * kWide, stride, depth);
      UNROLL for (int r = 0; r < kRows; ++r) {
        if (m + r >= materials) break;
        float* to = out + (m + r) * out_stride + first * kWide;
        UNROLL for (int v = 0; v < Vectors; ++v)
            store(to + v * kWide, load<V>(to + v * kWide) + sums[r][v]);
      }
    });
  }
}

}  // namespace

void nmf(const NmfArgs& args, const Launch& launch) {
  const i64 materials = args.materials, bands = args.bands, stride = bands + kMaxMaterials;
  parallel_for(launch.threads, args.pieces, [&](i64 piece, int) {
    float fits[kNmfRun * kMaxMaterials], models[kNmfRun * kMaxMaterials];
    float padded[kNmfRun][kMaxMaterials] = {};
    float* out = args.out + piece * materials * stride;
    const i64 end = args.first_pixel(piece + 1);
    for (i64 first = args.first_pixel(piece); first < end; first += kNmfRun) {
      const i64 run = lesser<i64>(kNmfRun, end - first);
      const float* spectra = args.spectra + first * bands;
      float* shares = args.shares + first * materials;
      mix_transposed_pixels<float, float>(
          {spectra, args.endmembers, fits, run, run, materials, bands}, 0, run);
      mix_pixels<float>({shares, args.gram, models, run, run, materials, materials}, 0, run);
      for_vectors<float>(run * materials, [&](i64 i, i64 count) {
        const auto part = [&](const float* from) { return load_up_to<V>(from + i, count); };
        store_up_to(shares + i, updated_share(args, part(shares), part(fits), part(models)), count);
      });
      for (i64 k = 0; k < run; ++k) {
        for_vectors<float>(materials, [&](i64 m, i64 count) {
          store(padded[k] + m, load_up_to<V>(shares + k * materials + m, count));
        });
      }
      add_weighted(padded[0], spectra, bands, bands, run, materials, out, stride);
      add_weighted(padded[0], padded[0], kMaxMaterials, materials, run, materials, out + bands,
                   stride);
    }
  });
}

}  // namespace hsiforge::BACKEND
