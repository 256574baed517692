#include "cpu/mix.h"

#include "cpu/parallel.h"
#include "cpu/tile.h"

namespace hsiforge::BACKEND {
namespace {

template <class V, int Rows, class T>
HD void mix_rows(const T* abundances, const T* endmembers, T* out, i64 materials, i64 bands) {
  constexpr int lanes = sizeof(V) / sizeof(T);
  const auto tile = [&]<int Vectors>(i64 band) __attribute__((always_inline)) {
    if constexpr (lanes == kLanes<T>) {  // the next rows, in the order that they lie in memory
      fetch_ahead(out + Rows * (bands + band), Rows * Vectors * lanes);
      if (Rows == 1)
        fetch_ahead(endmembers + materials * (bands + band), materials * Vectors * lanes);
    }
    V sums[Rows][Vectors] = {};
    accumulate_tile(sums, abundances, materials, 1, endmembers + band, bands, materials);
    UNROLL for (int row = 0; row < Rows; ++row) {
      UNROLL for (int v = 0; v < Vectors; ++v) {
        store(out + row * bands + band + v * lanes, sums[row][v]);
      }
    }
  };
  for_column_tiles(bands / lanes, [&]<int Vectors>(i64 first) __attribute__((always_inline)) {
    tile.template operator()<Vectors>(first * lanes);
  });
  if (bands % lanes) tile.template operator()<1>(bands - lanes);  // overlaps the last one
}

// Rows of a matrix that the processor can fetch ahead when they are read side by side.
constexpr i64 kStreams = 8;

// A pixel with many endmembers of its own reads them in order, and adds in the same order as a
// tile.
template <class V, class T>
HD void mix_by_material(const T* abundances, const T* endmembers, T* out, i64 materials,
                        i64 bands) {
  constexpr int lanes = sizeof(V) / sizeof(T);
  for (i64 first = 0; first < materials; first += kStreams / 2) {
    const auto added = [&](i64 band) __attribute__((always_inline)) {
      V sums[1][1] = {{first ? load<V>(out + band) : V{}}};
      accumulate_tile(sums, abundances + first, 0, 1, endmembers + first * bands + band, bands,
                      lesser(kStreams / 2, materials - first));
      return sums[0][0];
    };
    const V last = added(bands - lanes);  // before the vector that it overlaps is stored
    for (i64 band = 0; band + lanes < bands; band += lanes) store(out + band, added(band));
    store(out + bands - lanes, last);
  }
}

template <class V, class T>
void mix_range(const MixArgs<T> args, i64 pixel, i64 end) {
  const i64 materials = args.materials, bands = args.bands;
  while (pixel < end) {
    const T* endmembers = endmembers_of(args, pixel);
    const i64 stop = args.group == 1 ? pixel + 1 : lesser(end, round_up(pixel + 1, args.group));
    for (; pixel + kTileRows <= stop; pixel += kTileRows) {
      mix_rows<V, kTileRows>(args.input + pixel * materials, endmembers, args.out + pixel * bands,
                             materials, bands);
    }
    if (args.group == 1 && materials > kStreams && bands * sizeof(T) >= 512) {
      mix_by_material<V>(args.input + pixel * materials, endmembers, args.out + pixel * bands,
                         materials, bands);
      ++pixel;
    }
    for (; pixel < stop; ++pixel) {
      mix_rows<V, 1>(args.input + pixel * materials, endmembers, args.out + pixel * bands,
                     materials, bands);
    }
  }
}

// GCC 12 widens a vector of floats in halves, with four instructions for one.
template <class V, class Input>
HD V load_as(const Input* from) {
  const auto values = load<Like<Input, V>>(from);
#ifdef __AVX2__
  if constexpr (sizeof(V) == sizeof(Simd<double>) && sizeof(values) < sizeof(V))
    return X86(cvtps_pd)(values);
#endif
  return convert<Scalar<V>>(values);
}

// Some spectra's products with several endmembers, which share their loads and hide each other's
// latency.
template <class V, int Rows, int Count, class T, class Input>
HD void dot_products(const Input* spectra, const T* endmembers, T* out, i64 bands, i64 materials,
                     bool own) {
  constexpr int lanes = sizeof(V) / sizeof(T);
  V sums[2][Rows][Count] = {};
  const auto add = [&](V(&to)[Rows][Count], i64 band, auto wanted) __attribute__((always_inline)) {
    V values[Rows];
    UNROLL for (int r = 0; r < Rows; ++r) values[r] = load_as<V>(spectra + r * bands + band);
    UNROLL for (int m = 0; m < Count; ++m) {
      const V endmember = load<V>(endmembers + m * bands + band);
      UNROLL for (int r = 0; r < Rows; ++r) {
        const V sum = to[r][m] + values[r] * endmember;
        to[r][m] = wanted ? sum : to[r][m];
      }
    }
  };
  i64 band = 0;
  for (; band + 2 * lanes <= bands; band += 2 * lanes) {
    fetch_ahead(spectra + Rows * band + (Rows - 1) * bands, Rows * 2 * lanes);
    if (own) fetch_ahead(endmembers + Count * (bands + band), Count * 2 * lanes);
    add(sums[0], band, true), add(sums[1], band + lanes, true);
  }
  if (band + lanes <= bands) add(sums[0], band, true), band += lanes;
  if constexpr (Vector<V>) {
    // The last vector overlaps the one before, whose lanes it leaves out.
    const T taken = lanes - (bands - band);
    if (band < bands) add(sums[1], bands - lanes, lane_numbers<V>() >= taken);
  }
  UNROLL for (int r = 0; r < Rows; ++r) {
    UNROLL for (int m = 0; m < Count; ++m) out[r * materials + m] =
        sum_lanes(sums[0][r][m] + sums[1][r][m]);
  }
}

template <class V, class T, class Input>
void mix_transposed_range(const MixArgs<T, Input> args, i64 pixel, i64 end) {
  constexpr int kTogether = kRegisters / 16;
  const i64 bands = args.bands, materials = args.materials;
  const auto rows = [&]<int Rows>(const T* endmembers, i64 stop) __attribute__((always_inline)) {
    for (; pixel + Rows <= stop; pixel += Rows) {
      i64 m = 0;
      const auto take = [&]<int Count>() __attribute__((always_inline)) {
        for (; m + Count <= materials; m += Count) {
          dot_products<V, Rows, Count>(args.input + pixel * bands, endmembers + m * bands,
                                       args.out + pixel * materials + m, bands, materials,
                                       Rows == 1 && args.group == 1);
        }
      };
      take.template operator()<4>(), take.template operator()<2>(), take.template operator()<1>();
    }
  };
  while (pixel < end) {
    const T* endmembers = endmembers_of(args, pixel);
    const i64 stop = args.group == 1 ? pixel + 1 : lesser(end, round_up(pixel + 1, args.group));
    if constexpr (kTogether > 1) rows.template operator()<kTogether>(endmembers, stop);
    rows.template operator()<1>(endmembers, stop);
  }
}

// Calls body.operator()<V>() with the widest V that a spectrum fills.
template <class T, class Body>
void with_widest_vector(i64 bands, Body body) {
  using Narrow = typename VectorOf<T, 16 / sizeof(T)>::type;
  if (bands >= kLanes<T>) return body.template operator()<Simd<T>>();
  if (bands * sizeof(T) >= sizeof(Narrow)) return body.template operator()<Narrow>();
  body.template operator()<T>();
}

template <class T, class Input>
i64 pixels_per_piece(const MixArgs<T, Input>& args) {
  return round_up(divide_up(4 * kGrain, (args.bands + 8) * (args.materials + 1)), kTileRows);
}

}  // namespace

template <class T>
void mix_pixels(const MixArgs<T>& args, i64 begin, i64 end) {
  with_widest_vector<T>(args.bands, [&]<class V>() { mix_range<V>(args, begin, end); });
}

template <class T>
void mix(const MixArgs<T>& args, const Launch& launch) {
  parallel_ranges(launch.threads, args.pixels, pixels_per_piece(args),
                  [&](i64 begin, i64 end) { mix_pixels(args, begin, end); });
}

template <class T, class Input>
void mix_transposed_pixels(const MixArgs<T, Input>& args, i64 begin, i64 end) {
  with_widest_vector<T>(args.bands, [&]<class V>() { mix_transposed_range<V>(args, begin, end); });
}

template <class T, class Input>
void mix_transposed(const MixArgs<T, Input>& args, const Launch& launch) {
  parallel_ranges(launch.threads, args.pixels, pixels_per_piece(args),
                  [&](i64 begin, i64 end) { mix_transposed_pixels(args, begin, end); });
}

template void mix_transposed_pixels(const MixArgs<float>&, i64, i64);
template void mix_pixels(const MixArgs<float>&, i64, i64);
template void mix_pixels(const MixArgs<double>&, i64, i64);
INSTANTIATE(mix, MixArgs);
INSTANTIATE(mix_transposed, MixArgs);
template void mix_transposed(const MixArgs<double, float>&, const Launch&);

}  // namespace hsiforge::BACKEND
