#include "math/scale.h"

#include "cpu/parallel.h"

namespace hsiforge::BACKEND {

void scale(const ScaleArgs& args, const Launch& launch) {
  using V = Simd<float>;
  constexpr int lanes = kLanes<float>, kVectors = 8, kRows = kVectors * lanes;
  const i64 materials = args.materials;
  const i64 rows = round_up(divide_up(kGrain, materials * materials), kRows);
  parallel_ranges(launch.threads, args.pixels, rows, [&](i64 begin, i64 end) {
    for (i64 first = begin; first < end; first += kRows) {
      // Lanes run along pixels, so both ends are transposed.
      alignas(64) float shares[kMaxMaterials][kRows], scales[kMaxMaterials][kRows];
      const i64 count = lesser<i64>(kRows, end - first);
      for (i64 row = 0; row < round_up(count, lanes); ++row) {
        const float* pixel = args.abundances + (first + lesser(row, count - 1)) * materials;
        for (i64 m = 0; m < materials; ++m) shares[m][row] = pixel[m];
      }
      for (i64 row = 0; row < count; row += lanes) {
        scales_of<V>(
            args, [&](int m) -> V& { return *reinterpret_cast<V*>(shares[m] + row); },
            [&](int m, V value) { store(scales[m] + row, value); });
      }
      for (i64 m = 0; m < materials; ++m) {
        for (i64 row = 0; row < count; ++row)
          args.out[(first + row) * materials + m] = scales[m][row];
      }
    }
  });
}

}  // namespace hsiforge::BACKEND
