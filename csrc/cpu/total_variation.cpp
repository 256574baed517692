#include "math/total_variation.h"

#include "cpu/parallel.h"

namespace hsiforge::BACKEND {
namespace {

// Elements taken at a time, few enough to stay in the first-level cache from one axis to the next,
// and for their sum to lose nothing that matters in float.
constexpr i64 kChunk = 2048;

// Calls body(begin, end) on each stretch of [begin, end) whose place in the period is in [low,
// high).
template <class Body>
HD void for_runs(i64 begin, i64 end, i64 period, i64 low, i64 high, Body body) {
  for (i64 base = begin - begin % period; base < end; base += period) {
    body(greater(begin, base + low), lesser(end, base + high));
  }
}

template <class T>
HD double chunk_variation(const T* x, i64 begin, i64 end, Axis axis) {
  using V = Simd<T>;
  constexpr int lanes = kLanes<T>;
  const T* next = x + axis.stride;
  V even{}, odd{};
  double rest = 0;
  for_runs(begin, end, axis.period, 0, axis.period - axis.stride, [&](i64 i, i64 stop) {
    if (stop - i < lanes) {
      for (; i < stop; ++i) rest += variation(x[i], next[i]);
      return;
    }
    const auto at = [&](i64 j) { return variation(load<V>(x + j), load<V>(next + j)); };
    for (; i + 2 * lanes <= stop; i += 2 * lanes) even += at(i), odd += at(i + lanes);
    if (i + lanes <= stop) even += at(i), i += lanes;
    // The last vector overlaps the one before, whose lanes it leaves out.
    odd += lane_numbers<V>() >= static_cast<T>(lanes - (stop - i)) ? at(stop - lanes) : V{};
  });
  return rest + sum_lanes(even + odd);
}

// Adds the slopes towards the neighbours at `offset` to gradient[begin, end).
template <class T>
HD void add_slopes(const T* x, T* gradient, i64 begin, i64 end, i64 offset, T upstream) {
  using V = Simd<T>;
  constexpr int lanes = kLanes<T>;
  const auto sum_at = [&]<class Real>(i64 i, Real scale) {
    return load<Real>(gradient + i) +
           variation_slope(load<Real>(x + i), load<Real>(x + i + offset), scale);
  };
  if (end - begin < lanes) {
    for (i64 i = begin; i < end; ++i) gradient[i] = sum_at(i, upstream);
    return;
  }
  const V last = sum_at(end - lanes, splat<V>(upstream));  // before the vector it overlaps changes
  for (i64 i = begin; i + lanes < end; i += lanes)
    store(gradient + i, sum_at(i, splat<V>(upstream)));
  store(gradient + end - lanes, last);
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
    for (i64 begin = first; begin < last; begin += kChunk) {
      const i64 end = lesser(last, begin + kChunk);
      __builtin_memset(args.gradient + begin, 0, (end - begin) * sizeof(T));
      for (int a = 0; a < args.axis_count; ++a) {
        const auto [stride, period] = args.axes[a];
        const auto towards = [&](i64 offset) {
          return [=, x = args.x, gradient = args.gradient, upstream = *args.upstream](
                     i64 i, i64 stop) { add_slopes(x, gradient, i, stop, offset, upstream); };
        };
        for_runs(begin, end, period, 0, period - stride, towards(stride));
        for_runs(begin, end, period, stride, period, towards(-stride));
      }
    }
  });
}

INSTANTIATE(total_variation, VariationArgs);
INSTANTIATE(total_variation_gradient, VariationGradientArgs);

}  // namespace hsiforge::BACKEND
