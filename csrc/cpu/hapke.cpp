// Lanes run along a row of values that share their terms or, where each value has its own, along
// the terms as well.
#include "math/hapke.h"

#include "cpu/mix.h"
#include "cpu/parallel.h"

namespace hsiforge::BACKEND {
namespace {

// Values [first, first + size) and their terms, which are one set or one for each.
struct Run {
  i64 first, size;
  i64 slot;  // of its sums in the gradient of the terms
  bool shared;
};

template <class T>
HD Surface<Simd<T>> shared_surface(const T* terms, i64 count, i64 year, i64 term) {
  return {terms, count, year, [=](const T* array) { return splat<Simd<T>>(array[term]); }};
}

// Calls body(run, surface) over all values, in parallel. Where terms are not shared, a run
// is one vector long.
template <class T, class Body>
void for_runs(const HapkeArgs<T> args, const Launch& launch, Body body) {
  const bool shared = args.inner > 1;
  const i64 length = shared ? args.inner : args.count, size = shared ? kPiece : kLanes<T>;
  const i64 pieces = divide_up(length, size), rows = args.outer * (shared ? args.count : 1);
  const auto range = [&](i64 begin, i64 end) __attribute__((flatten)) {
    i64 row = begin / pieces, piece = begin % pieces, term = row % args.count;
    for (i64 item = begin; item < end; ++item) {
      const i64 first = row * length + piece * size, count = lesser(size, length - piece * size);
      const auto read = [&](const T* array) {
        return shared ? splat<Simd<T>>(array[term])
                      : load_up_to<Simd<T>>(array + piece * size, count);
      };
      body(Run{first, count, shared ? item : first, shared},
           Surface<Simd<T>>(args.terms, args.count, args.year, read));
      if (++piece < pieces) continue;
      piece = 0, ++row, term = term + 1 < args.count ? term + 1 : 0;
    }
  };
  parallel_ranges(launch.threads, rows * pieces, divide_up(kGrain / 4, lesser(length, size) + 32),
                  range);
}

// Values on their way to albedos. Each part of the work is a short loop over many vectors, since a
// processor overlaps short chains of operations far better than long ones.
template <class T>
struct Stretch {
  static constexpr i64 kVectors = 32, kValues = kVectors * kLanes<T>;
  Simd<T> target[kVectors], a[kVectors], d[kVectors], step[kVectors];
};

// From the targets and starts. a(v) is the term A of vector v.
template <class T, bool Simple, class Term>
HD void settle(const Inverse<Simd<T>, Simple>& inverse, Stretch<T>& stretch, Term a, T* to,
               i64 count) {
  using V = Simd<T>;
  const auto advanced = [&](i64 v) {
    Root<V> root{stretch.target[v], a(v), stretch.d[v], V{}};
    inverse.advance(root, true);
    stretch.d[v] = root.d;
    return root;
  };
  for (int step = 1; step < kFewestNewtonSteps; ++step) {
    for (i64 v = 0; v * kLanes<T> < count; ++v) fetch_ahead(to + v * kLanes<T>), advanced(v);
  }
  V longest{};
  for_vectors<T>(count, [&](i64 i, i64 n) {
    const Root<V> root = advanced(i / kLanes<T>);
    longest = greater(root.step, longest), stretch.step[i / kLanes<T>] = root.step;
    store_up_to(to + i, root.settled_albedo(), n);
  });
  if (!any(longest > Root<V>::kSettled)) return;
  for (i64 v = 0; v * kLanes<T> < count; ++v) {
    Root<V> root{stretch.target[v], a(v), stretch.d[v], stretch.step[v]};
    if (!any(root.moving())) continue;
    for (int step = kFewestNewtonSteps; any(root.moving()) && step < kMostNewtonSteps; ++step)
      inverse.advance(root, false);
    store_up_to(to + v * kLanes<T>, root.albedo(), count - v * kLanes<T>);
  }
}

template <bool Simple, class T>
HD void invert(const Surface<Simd<T>>& surface, const T* from, T* to, i64 size, bool clip) {
  using V = Simd<T>;
  const Inverse<V, Simple> inverse(surface);
  const auto guide = inverse.guide(surface.a);
  const V inverse_k = 1 / surface.k;
  for (i64 first = 0; first < size; first += Stretch<T>::kValues) {
    Stretch<T> stretch;
    const i64 count = lesser(size - first, Stretch<T>::kValues);
    for_vectors<T>(count, [&](i64 i, i64 n) {
      fetch_ahead(from + first + i);  // memory would otherwise stand idle through the steps
      const V wanted = load_up_to<V>(from + first + i, n) * inverse_k;
      const V target = stretch.target[i / kLanes<T>] = inverse.target(wanted, guide.highest, clip);
      stretch.d[i / kLanes<T>] = inverse.start(guide, target);
    });
    settle(inverse, stretch, [&](i64) { return guide.a; }, to + first, count);
  }
}

// One pixel's values, with grains for each vector of them.
template <bool Simple, class T>
HD void convert_by_band(const HapkeBandArgs<T>& args, const Surface<Simd<T>>& surface,
                        const Grains<Simd<T>>* grains, const T* from, T* to) {
  using V = Simd<T>;
  const PhaseAngle<V> g(surface.a);
  for (i64 left = args.bands; left > 0; left -= Stretch<T>::kValues) {
    Stretch<T> stretch;
    V coherence[Stretch<T>::kVectors];
    const i64 count = lesser(left, Stretch<T>::kValues), vectors = divide_up(count, kLanes<T>);
    for (i64 v = 0; v < vectors; ++v) {
      fetch_ahead(from + v * kLanes<T>);
      stretch.a[v] = grains[v].excess(g, args.phase);
    }
    for (i64 v = 0; args.coherent && v < vectors; ++v) coherence[v] = grains[v].coherence(g);
    if (args.inverse) {
      const Inverse<V, Simple> inverse(surface);
      const V inverse_k = 1 / surface.k;
      for_vectors<T>(count, [&](i64 i, i64 n) {
        const i64 v = i / kLanes<T>;
        V wanted = load_up_to<V>(from + i, n) * inverse_k;
        if (args.coherent) wanted /= coherence[v];
        stretch.target[v] = inverse.target(wanted, stretch.a[v] + inverse.end, args.base.clip);
      });
      for (i64 v = 0; v < vectors; ++v) {
        stretch.d[v] = inverse.start(inverse.guide(stretch.a[v]), stretch.target[v]);
      }
      settle(inverse, stretch, [&](i64 v) { return stretch.a[v]; }, to, count);
    } else {
      for_vectors<T>(count, [&](i64 i, i64 n) {
        fetch_ahead(to + i);
        const V k = args.coherent ? surface.k * coherence[i / kLanes<T>] : surface.k;
        const V albedo = load_up_to<V>(from + i, n);
        store_up_to(to + i,
                    surface.template reflectance<Simple>(albedo, k, stretch.a[i / kLanes<T>]), n);
      });
    }
    grains += vectors, from += count, to += count;
  }
}

// Pixels [begin, end) of an intimate mixture. With few materials, whose number is then `Count`,
// the mixed albedos stay in registers; with more, in the first-level cache.
template <bool Simple, int Count, class T>
[[gnu::flatten]] void mix_intimately(const HapkeMixArgs<T> args, i64 begin, i64 end) {
  using V = Simd<T>;
  const MixArgs<T>& mix = args.mix;
  if (Count == 0) mix_pixels(mix, begin, end);
  for (i64 pixel = begin; pixel < end; ++pixel) {
    const Surface<V> surface = shared_surface(args.terms, mix.pixels, args.year, pixel);
    const T* albedos = endmembers_of(mix, pixel);
    T* out = mix.out + pixel * mix.bands;
    V shares[Count + 1];
    UNROLL for (int m = 0; m < Count; ++m) shares[m] = splat<V>(mix.input[pixel * Count + m]);
    for_vectors<T>(mix.bands, [&](i64 i, i64 n) {
      fetch_ahead(out + (Count ? 0 : (end - begin) * mix.bands) + i);
      V sum = Count ? V{} : load_up_to<V>(out + i, n);
      UNROLL for (int m = 0; m < Count; ++m) {
        sum += shares[m] * load_up_to<V>(albedos + m * mix.bands + i, n);
      }
      store_up_to(out + i, surface.template reflectance<Simple>(mixed_albedo(sum)), n);
    });
  }
}

template <bool Simple, class T>
[[gnu::flatten]] void mix_areally(const HapkeMixArgs<T> args, i64 begin, i64 end) {
  using V = Simd<T>;
  const MixArgs<T>& mix = args.mix;
  for (i64 pixel = begin; pixel < end; ++pixel) {
    const Surface<V> surface = shared_surface(args.terms, mix.pixels, args.year, pixel);
    const T *shares = mix.input + pixel * mix.materials, *albedos = endmembers_of(mix, pixel);
    T* out = mix.out + pixel * mix.bands;
    for_vectors<T>(mix.bands, [&](i64 i, i64 n) {
      fetch_ahead(out + i);
      V sum{};
      for (i64 m = 0; m < mix.materials; ++m) {
        if (shares[m] == 0) continue;
        const V albedo = load_up_to<V>(albedos + m * mix.bands + i, n);
        sum += shares[m] * surface.template reflectance<Simple>(albedo);
      }
      store_up_to(out + i, sum, n);
    });
  }
}

}  // namespace

template <class T>
void hapke_reflectance(const HapkeArgs<T>& args, const Launch& launch) {
  with_h_function(args.year, [&]<bool Simple>() {
    for_runs(args, launch, [&](Run run, const Surface<Simd<T>>& surface) {
      const T* const from = args.values + run.first;
      T* const to = args.out + run.first;
      for_vectors<T>(run.size, [&](i64 i, i64 n) {
        fetch_ahead(from + i), fetch_ahead(to + i);
        const Simd<T> albedo = load_up_to<Simd<T>>(from + i, n);
        store_up_to(to + i, surface.template reflectance<Simple>(albedo), n);
      });
    });
  });
}

template <class T>
void hapke_albedo(const HapkeArgs<T>& args, const Launch& launch) {
  with_h_function(args.year, [&]<bool Simple>() {
    for_runs(args, launch, [&](Run run, const Surface<Simd<T>>& surface) {
      invert<Simple>(surface, args.values + run.first, args.out + run.first, run.size, args.clip);
    });
  });
}

template <class T>
void hapke_by_band(const HapkeBandArgs<T>& given, const Launch& launch) {
  using V = Simd<T>;
  const i64 bands = given.bands, repeats = given.base.inner / bands;
  const Scratch<Grains<V>> scratch(1, divide_up(bands, kLanes<T>));
  Grains<V>* const grains = scratch[0];
  for_vectors<T>(bands, [&](i64 i, i64 n) {
    grains[i / kLanes<T>] =
        grains_of<V>(given, [&](const T* row) { return load_up_to<V>(row + i, n); });
  });
  const auto convert = [&]<bool Simple>(i64 begin, i64 end) __attribute__((flatten)) {
    const HapkeBandArgs<T> args = given;
    const HapkeArgs<T>& base = args.base;
    i64 repeat = begin % repeats, term = begin / repeats % base.count;
    for (i64 row = begin; row < end; ++row) {
      convert_by_band<Simple>(args, shared_surface(base.terms, base.count, base.year, term), grains,
                              base.values + row * bands, base.out + row * bands);
      if (++repeat == repeats) repeat = 0, term = term + 1 < base.count ? term + 1 : 0;
    }
  };
  with_h_function(given.base.year, [&]<bool Simple>() {
    parallel_ranges(launch.threads, given.base.outer * given.base.count * repeats,
                    divide_up(kGrain / 4, bands + 32),
                    [&](i64 begin, i64 end) { convert.template operator()<Simple>(begin, end); });
  });
}

template <class T>
void hapke_gradient(const HapkeGradientArgs<T>& args, const Launch& launch) {
  using V = Simd<T>;
  const HapkeArgs<T>& base = args.base;
  const i64 slots = base.outer * base.count * divide_up(base.inner, kPiece);
  for_runs(base, launch, [&](Run run, const Surface<V> surface) {
    V sums[kTerms] = {};
    for_vectors<T>(run.size, [&](i64 i, i64 n) {
      fetch_ahead(base.values + run.first + i), fetch_ahead(args.upstream + run.first + i);
      fetch_ahead(base.out + run.first + i);
      const V albedo = load_up_to<V>(base.values + run.first + i, n);
      const V upstream = load_up_to<V>(args.upstream + run.first + i, n);
      store_up_to(base.out + run.first + i, surface.gradient(albedo, upstream, args.inverse, sums),
                  n);
    });
    for (int t = 0; args.term_gradients && t < kTerms; ++t) {
      T* to = args.term_gradients + t * slots + run.slot;
      run.shared ? store(to, sum_lanes(sums[t])) : store_up_to(to, sums[t], run.size);
    }
  });
}

template <class T>
void hapke_mix(const HapkeMixArgs<T>& args, const Launch& launch) {
  with_h_function(args.year, [&]<bool Simple>() {
    const i64 count = args.mix.materials;
    const auto range = args.areal   ? mix_areally<Simple, T>
                       : count == 2 ? mix_intimately<Simple, 2, T>
                       : count == 3 ? mix_intimately<Simple, 3, T>
                       : count == 4 ? mix_intimately<Simple, 4, T>
                                    : mix_intimately<Simple, 0, T>;
    parallel_ranges(launch.threads, args.mix.pixels, round_up(divide_up(kPiece, args.mix.bands), 8),
                    [&](i64 begin, i64 end) { range(args, begin, end); });
  });
}

INSTANTIATE(hapke_reflectance, HapkeArgs);
INSTANTIATE(hapke_albedo, HapkeArgs);
INSTANTIATE(hapke_by_band, HapkeBandArgs);
INSTANTIATE(hapke_gradient, HapkeGradientArgs);
INSTANTIATE(hapke_mix, HapkeMixArgs);

}  // namespace hsiforge::BACKEND
