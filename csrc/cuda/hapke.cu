#include "cuda/launch.h"
#include "math/hapke.h"

namespace hsiforge::BACKEND {
namespace {

// One piece of a row, with its terms.
template <class T>
struct Piece {
  i64 first, size;
  Surface<T> surface;
};

template <class T>
HD i64 piece_count(const HapkeArgs<T>& args) {
  return args.outer * args.count * divide_up(args.inner, kPiece);
}

template <class T>
DEVICE Surface<T> surface_at(const T* terms, i64 count, i64 year, i64 term) {
  return {terms, count, year, [term](const T* array) { return array[term]; }};
}

template <class T>
DEVICE Piece<T> piece_at(const HapkeArgs<T>& args, i64 item) {
  const i64 pieces = divide_up(args.inner, kPiece), row = pieces == 1 ? item : item / pieces;
  const i64 start = (item - row * pieces) * kPiece, term = args.outer == 1 ? row : row % args.count;
  return {row * args.inner + start, lesser(i64{kPiece}, args.inner - start),
          surface_at(args.terms, args.count, args.year, term)};
}

template <class T>
DEVICE T invert(const Inverse<T>& inverse, T k, T a, T reflectance, bool clip) {
  const auto guide = inverse.guide(a);
  const T target = inverse.target(reflectance * (1 / k), guide.highest, clip);
  Root<T> root{target, a, inverse.start(guide, target), 0};
  UNROLL for (int step = 0; step < kFewestNewtonSteps; ++step) inverse.advance(root, true);
  for (int step = kFewestNewtonSteps; step < kMostNewtonSteps && root.moving(); ++step)
    inverse.advance(root, false);
  return root.albedo();
}

template <class T, int N, bool Inverting>
KERNEL convert_kernel(HapkeArgs<T> args, Teams teams) {
  for (i64 item = teams.first_row(); item < piece_count(args); item += teams.row_step()) {
    const Piece<T> piece = piece_at(args, item);
    const Inverse<T> inverse(piece.surface);
    for (int i = teams.member() * N; i < piece.size; i += teams.size() * N) {
      Pack<T, N> pack = load_pack<N>(args.values + piece.first + i);
      UNROLL for (int j = 0; j < N; ++j) {
        pack[j] = Inverting ? invert(inverse, piece.surface.k, piece.surface.a, pack[j], args.clip)
                            : piece.surface.reflectance(pack[j]);
      }
      store_pack(args.out + piece.first + i, pack);
    }
  }
}

template <class T, bool Inverting>
KERNEL by_band_kernel(HapkeBandArgs<T> args, Teams teams) {
  const HapkeArgs<T>& base = args.base;
  const i64 repeats = base.inner / args.bands, rows = base.outer * base.count * repeats;
  for (i64 row = teams.first_row(); row < rows; row += teams.row_step()) {
    const i64 term = rows == base.count ? row : row / repeats % base.count;
    const Surface<T> surface = surface_at(base.terms, base.count, base.year, term);
    const PhaseAngle<T> g(surface.a);
    const Inverse<T> inverse(surface);
    for (i64 band = teams.member(); band < args.bands; band += teams.size()) {
      const auto grains = grains_of<T>(args, [band](const T* values) { return values[band]; });
      const T k = args.coherent ? surface.k * grains.coherence(g) : surface.k;
      const T a = grains.excess(g, args.phase);
      const T value = base.values[row * args.bands + band];
      base.out[row * args.bands + band] =
          Inverting ? invert(inverse, k, a, value, base.clip) : surface.reflectance(value, k, a);
    }
  }
}

template <class T>
KERNEL gradient_kernel(HapkeGradientArgs<T> args, Teams teams) {
  const i64 items = piece_count(args.base);
  // Teams past the last piece stay in the loop, because the whole warp must shuffle.
  for (i64 first = teams.block_row(); first < items; first += teams.row_step()) {
    const i64 item = first + teams.team();
    T sums[kTerms] = {};
    if (item < items) {
      const Piece<T> piece = piece_at(args.base, item);
      for (i64 i = piece.first + teams.member(); i < piece.first + piece.size; i += teams.size()) {
        args.base.out[i] =
            piece.surface.gradient(args.base.values[i], args.upstream[i], args.inverse, sums);
      }
    }
    if (!args.term_gradients) continue;
    UNROLL for (int t = 0; t < kTerms; ++t) {
      const T sum = sum_over_threads(sums[t], teams.size());
      if (item < items && teams.member() == 0) args.term_gradients[t * items + item] = sum;
    }
  }
}

template <class T, int N>
KERNEL mix_kernel(HapkeMixArgs<T> args, Teams teams) {
  const MixArgs<T>& mix = args.mix;
  for (i64 pixel = teams.first_row(); pixel < mix.pixels; pixel += teams.row_step()) {
    const Surface<T> surface = surface_at(args.terms, mix.pixels, args.year, pixel);
    const T *shares = mix.input + pixel * mix.materials, *albedos = endmembers_of(mix, pixel);
    for (i64 band = teams.member() * N; band < mix.bands; band += teams.size() * N) {
      Pack<T, N> sum{};
      UNROLL_A_LITTLE for (i64 m = 0; m < mix.materials; ++m) {
        if (args.areal && shares[m] == 0) continue;
        const auto albedo = load_pack<N>(albedos + m * mix.bands + band);
        UNROLL for (int j = 0; j < N; ++j) {
          sum[j] += shares[m] * (args.areal ? surface.reflectance(albedo[j]) : albedo[j]);
        }
      }
      UNROLL for (int j = 0; j < N; ++j) {
        if (!args.areal) sum[j] = surface.reflectance(mixed_albedo(sum[j]));
      }
      store_pack(mix.out + pixel * mix.bands + band, sum);
    }
  }
}

template <bool Inverting, class T>
void convert_values(const HapkeArgs<T>& args, const Launch& launch) {
  const auto start = [&]<int N>() {
    // Each thread takes a few packs, over which it spreads the cost of its terms.
    const Teams teams(divide_up(args.inner / N, 4));
    launch_blocks(launch, teams.blocks(piece_count(args)), convert_kernel<T, N, Inverting>, args,
                  teams);
  };
  with_widest_pack<T>(args.inner, start, args.values, args.out);
}

}  // namespace

template <class T>
void hapke_reflectance(const HapkeArgs<T>& args, const Launch& launch) {
  convert_values<false>(args, launch);
}

template <class T>
void hapke_albedo(const HapkeArgs<T>& args, const Launch& launch) {
  convert_values<true>(args, launch);
}

template <class T>
void hapke_by_band(const HapkeBandArgs<T>& args, const Launch& launch) {
  const Teams teams(divide_up(args.bands, 4));
  const i64 rows = args.base.outer * args.base.count * (args.base.inner / args.bands);
  launch_blocks(launch, teams.blocks(rows),
                args.inverse ? by_band_kernel<T, true> : by_band_kernel<T, false>, args, teams);
}

template <class T>
void hapke_gradient(const HapkeGradientArgs<T>& args, const Launch& launch) {
  const Teams teams(args.base.inner);
  launch_blocks(launch, teams.blocks(piece_count(args.base)), gradient_kernel<T>, args, teams);
}

template <class T>
void hapke_mix(const HapkeMixArgs<T>& args, const Launch& launch) {
  const auto start = [&]<int N>() {
    const Teams teams(args.mix.bands / N);
    launch_blocks(launch, teams.blocks(args.mix.pixels), mix_kernel<T, N>, args, teams);
  };
  with_widest_pack<T>(args.mix.bands, start, args.mix.endmembers, args.mix.out);
}

INSTANTIATE(hapke_reflectance, HapkeArgs);
INSTANTIATE(hapke_albedo, HapkeArgs);
INSTANTIATE(hapke_by_band, HapkeBandArgs);
INSTANTIATE(hapke_gradient, HapkeGradientArgs);
INSTANTIATE(hapke_mix, HapkeMixArgs);

}  // namespace hsiforge::BACKEND
