#include "math/total_variation.h"

#include "cpu/parallel.h"

namespace hsiforge::BACKEND {
namespace {

// Elements taken at a time, few enough to stay in the first-level cache from one axis to the next,
// and for their sum to lose nothing that matters in float.
constexpr i64 kChunk = 2048;

// Calls body(begin, end) on each stretch of [begin, end) that lies in a period's first `length`.
template <class Body>
HD void for_runs(i64 begin, i64 end, i64 period, i64 length, Body body) {
  for (i64 base = begin - begin % period; base < end; base += period) {
    body(greater(begin, base), lesser(end, base + length));
  }
}

template <class T>
HD double chunk_variation(const T* x, i64 begin, i64 end, Axis axis) {
  using V = Simd<T>;
  constexpr int lanes = kLanes<T>;
  const T* next = x + axis.stride;
  V even{}, odd{};
  double rest = 0;
  for_runs(begin, end, axis.period, axis.period - axis.stride, [&](i64 i, i64 stop) {
    if (stop - i < lanes) {
      for (; i < stop; ++i) rest += variation(x[i], next[i]);
      return;
    }
    const auto at = [&](i64 j) {
      fetch_ahead(next + j);
      return variation(load<V>(x + j), load<V>(next + j));
    };
    for (; i + 2 * lanes <= stop; i += 2 * lanes) even += at(i), odd += at(i + lanes);
    if (i + lanes <= stop) even += at(i), i += lanes;
    // The last vector overlaps the one before, whose lanes it leaves out.
    odd += lane_numbers<V>() >= static_cast<T>(lanes - (stop - i)) ? at(stop - lanes) : V{};
  });
  return rest + sum_lanes(even + odd);
}

// Goes through stretches in which all elements have the same neighbours. One that is missing is the
// element itself, which has no slope.
template <int Axes, class T>
void gradient_range(const VariationGradientArgs<T> args, i64 first, i64 last) {
  using V = Simd<T>;
  const int axes = Axes ? Axes : args.axis_count;
  const V upstream = splat<V>(*args.upstream);
  i64 places[kMaxAxes], offsets[2 * kMaxAxes], farthest = 0;
  for (int a = 0; a < axes; ++a) {
    places[a] = first % args.axes[a].period, farthest = greater(farthest, args.axes[a].stride);
  }
  while (first < last) {
    i64 length = last - first;
    for (int a = 0; a < axes; ++a) {
      const auto [stride, period] = args.axes[a];
      const bool has_next = places[a] < period - stride, has_previous = places[a] >= stride;
      offsets[2 * a] = has_next ? stride : 0, offsets[2 * a + 1] = has_previous ? -stride : 0;
      const i64 change = !has_previous ? stride : has_next ? period - stride : period;
      length = lesser(length, change - places[a]);
    }
    const T* x = args.x + first;
    T* gradient = args.gradient + first;
    for_vectors<T>(length, [&](i64 i, i64 count) __attribute__((always_inline)) {
      fetch_ahead(x + i + farthest), fetch_ahead(gradient + i);
      const V own = load_up_to<V>(x + i, count);
      V sum{};
      for (int n = 0; n < 2 * axes; ++n)
        sum += variation_slope(own, load_up_to<V>(x + i + offsets[n], count), upstream);
      store_up_to(gradient + i, sum, count);
    });
    first += length;
    for (int a = 0; a < axes; ++a)
      places[a] = places[a] + length < args.axes[a].period ? places[a] + length : 0;
  }
}

}  // namespace

template <class T>
void total_variation(const VariationArgs<T>& args, const Launch& launch) {
  const i64 share = divide_up(args.size, args.pieces);
  parallel_for(launch.threads, args.pieces, [&](i64 piece, int) {
    const i64 end = lesser(args.size, (piece + 1) * share);
    double sum = 0;
    for (i64 begin = piece * share; begin < end; begin += kChunk) {
      for (int a = 0; a < args.axis_count; ++a) {
        sum += chunk_variation(args.x, begin, lesser(end, begin + kChunk), args.axes[a]);
      }
    }
    args.partials[piece] = sum;
  });
}

template <class T>
void total_variation_gradient(const VariationGradientArgs<T>& args, const Launch& launch) {
  parallel_ranges(launch.threads, args.size, kGrain, [&](i64 first, i64 last) {
    if (args.axis_count == 1) return gradient_range<1>(args, first, last);
    if (args.axis_count == 2) return gradient_range<2>(args, first, last);
    gradient_range<0>(args, first, last);
  });
}

INSTANTIATE(total_variation, VariationArgs);
INSTANTIATE(total_variation_gradient, VariationGradientArgs);

}  // namespace hsiforge::BACKEND
