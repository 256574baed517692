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
  const i64 grain = divide_up(kGrain / 4, lesser(length, size) + 32);
  parallel_ranges(launch.threads, rows * pieces, grain,
                  [&](i64 begin, i64 end) __attribute__((flatten)) {
                    i64 row = begin / pieces, piece = begin % pieces, term = row % args.count;
                    for (i64 item = begin; item < end; ++item) {
                      const i64 first = row * length + piece * size,
                                count = lesser(size, length - piece * size);
                      const auto own = [&](const T* array) {
                        return load_up_to<Simd<T>>(array + piece * size, count);
                      };
                      body(Run{first, count, shared ? item : first, shared},
                           shared ? shared_surface(args.terms, args.count, args.year, term)
                                  : Surface<Simd<T>>(args.terms, args.count, args.year, own));
                      if (++piece < pieces) continue;
                      piece = 0, ++row, term = term + 1 < args.count ? term + 1 : 0;
                    }
                  });
}

// Newton's steps go over many vectors in turn, so that their divisions overlap.
template <class T, int Degree>
HD void invert(const Inverse<Simd<T>, Degree> inverse, const T* from, T* to, i64 size, bool clip) {
  using V = Simd<T>;
  constexpr i64 kVectors = 32, kStretch = kVectors * kLanes<T>;
  for (; size > 0; size -= kStretch, from += kStretch, to += kStretch) {
    Root<V> roots[kVectors];
    const i64 count = lesser(size, kStretch), vectors = divide_up(count, kLanes<T>);
    for_vectors<T>(count, [&](i64 i, i64 n) {
      // Memory would otherwise stand idle through the steps.
      fetch_ahead(from + i), fetch_ahead(to + i);
      roots[i / kLanes<T>] = inverse.start(load_up_to<V>(from + i, n), clip);
    });
    const auto advance = [&](bool first) __attribute__((always_inline)) {
      decltype(V{} > V{}) moving{};
      for (i64 v = 0; v < vectors; ++v)
        inverse.advance(roots[v], first), moving |= roots[v].moving();
      return any(moving);
    };
    bool moving = true;
    UNROLL for (int step = 0; step < kFewestNewtonSteps; ++step) moving = advance(true);
    for (int step = kFewestNewtonSteps; moving && step < kMostNewtonSteps; ++step)
      moving = advance(false);
    for_vectors<T>(count,
                   [&](i64 i, i64 n) { store_up_to(to + i, roots[i / kLanes<T>].albedo(), n); });
  }
}

}  // namespace

template <class T>
void hapke_reflectance(const HapkeArgs<T>& args, const Launch& launch) {
  for_runs(args, launch, [&](Run run, const Surface<Simd<T>> surface) {
    const T* from = args.values + run.first;
    T* to = args.out + run.first;
    for_vectors<T>(run.size, [&](i64 i, i64 n) {
      fetch_ahead(from + i), fetch_ahead(to + i);
      store_up_to(to + i, surface.reflectance(load_up_to<Simd<T>>(from + i, n)), n);
    });
  });
}

template <class T>
void hapke_albedo(const HapkeArgs<T>& args, const Launch& launch) {
  const auto invert_all = [&]<int Degree>() {
    for_runs(args, launch, [&](Run run, const Surface<Simd<T>>& surface) {
      invert<T>(Inverse<Simd<T>, Degree>(surface), args.values + run.first, args.out + run.first,
                run.size, args.clip);
    });
  };
  args.year == 1981 ? invert_all.template operator()<4>() : invert_all.template operator()<6>();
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
  using V = Simd<T>;
  const MixArgs<T>& mix = args.mix;
  // Few enough pixels that their mixed albedos are still in the first-level cache.
  const i64 rows = round_up(divide_up(kPiece, mix.bands), 8);
  parallel_ranges(
      launch.threads, mix.pixels, rows, [&](i64 begin, i64 end) __attribute__((flatten)) {
        if (!args.areal) mix_pixels(mix, begin, end);
        for (i64 pixel = begin; pixel < end; ++pixel) {
          const Surface<V> surface = shared_surface(args.terms, mix.pixels, args.year, pixel);
          T* out = mix.out + pixel * mix.bands;
          if (!args.areal) {
            for_vectors<T>(mix.bands, [&](i64 i, i64 n) {
              fetch_ahead(out + rows * mix.bands + i);  // which the next mixing will fill
              store_up_to(out + i, surface.reflectance(mixed_albedo(load_up_to<V>(out + i, n))), n);
            });
            continue;
          }
          const T *shares = mix.input + pixel * mix.materials, *albedos = endmembers_of(mix, pixel);
          for_vectors<T>(mix.bands, [&](i64 i, i64 n) {
            fetch_ahead(out + i);
            V sum{};
            for (i64 m = 0; m < mix.materials; ++m) {
              if (shares[m] == 0) continue;
              sum += shares[m] * surface.reflectance(load_up_to<V>(albedos + m * mix.bands + i, n));
            }
            store_up_to(out + i, sum, n);
          });
        }
      });
}

INSTANTIATE(hapke_reflectance, HapkeArgs);
INSTANTIATE(hapke_albedo, HapkeArgs);
INSTANTIATE(hapke_gradient, HapkeGradientArgs);
INSTANTIATE(hapke_mix, HapkeMixArgs);

}  // namespace hsiforge::BACKEND
