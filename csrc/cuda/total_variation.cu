#include "cuda/launch.h"
#include "math/total_variation.h"

namespace hsiforge::BACKEND {
namespace {

constexpr int kInFlight = 4;  // elements per thread and turn, whose loads overlap

// Walks a thread over [begin, end) in steps of the block, tracking i % period without dividing.
// Calls visit(turn, i, previous, next) for each axis, where a missing neighbour is i itself, and
// later finish(turn, i).
template <int Axes, class Visit, class Finish>
DEVICE void walk(const Axis (&axes)[kMaxAxes], int axis_count, i64 begin, i64 end, Visit visit,
                 Finish finish) {
  i64 place[Axes], advance[Axes];
  UNROLL for (int a = 0; a < Axes; ++a) {
    const i64 period = a < axis_count ? axes[a].period : 1;
    place[a] = (begin + threadIdx.x) % period, advance[a] = kThreads % period;
  }
  for (i64 first = begin + threadIdx.x; first < end; first += kInFlight * kThreads) {
    UNROLL for (int turn = 0; turn < kInFlight; ++turn) {
      const i64 i = first + turn * kThreads;
      UNROLL for (int a = 0; a < Axes; ++a) {
        if (a >= axis_count || i >= end) continue;
        const auto [stride, period] = axes[a];
        visit(turn, i, place[a] >= stride ? i - stride : i,
              place[a] < period - stride ? i + stride : i);
        place[a] += advance[a];
        if (place[a] >= period) place[a] -= period;
      }
    }
    UNROLL for (int turn = 0; turn < kInFlight; ++turn) {
      if (first + turn * kThreads < end) finish(turn, first + turn * kThreads);
    }
  }
}

template <class T, int Axes>
KERNEL variation_kernel(VariationArgs<T> args) {
  __shared__ double warp_sums[kWarps];
  const i64 share = round_up(divide_up(args.size, args.pieces), kThreads);
  for (i64 piece = blockIdx.x; piece < args.pieces; piece += gridDim.x) {
    double sum = 0;
    T recent = 0;
    walk<Axes>(
        args.axes, args.axis_count, piece * share, lesser(args.size, (piece + 1) * share),
        [&](int, i64 i, i64, i64 next) {
          const T term = variation(args.x[i], args.x[next]);
          recent += next != i ? term : 0;  // infinity less itself is not zero
        },
        [&](int turn, i64) {
          if (turn == 0) sum += recent, recent = 0;  // most GPUs add doubles slowly
        });
    sum = sum_over_threads(sum, kWarp);
    if (threadIdx.x % kWarp == 0) warp_sums[threadIdx.x / kWarp] = sum;
    __syncthreads();
    if (threadIdx.x == 0) {
      for (int warp = 1; warp < kWarps; ++warp) sum += warp_sums[warp];
      args.partials[piece] = sum;
    }
    __syncthreads();
  }
}

constexpr i64 kGradientShare = 32 * kThreads;

template <class T, int Axes>
KERNEL gradient_kernel(VariationGradientArgs<T> args) {
  const T upstream = *args.upstream;
  for (i64 begin = blockIdx.x * kGradientShare; begin < args.size;
       begin += gridDim.x * kGradientShare) {
    T sums[kInFlight] = {};
    walk<Axes>(
        args.axes, args.axis_count, begin, lesser(args.size, begin + kGradientShare),
        [&](int turn, i64 i, i64 previous, i64 next) {
          sums[turn] += variation_slope(args.x[i], args.x[next], upstream);
          sums[turn] += variation_slope(args.x[i], args.x[previous], upstream);
        },
        [&](int turn, i64 i) { args.gradient[i] = sums[turn], sums[turn] = 0; });
  }
}

constexpr int kUsualAxes = 2;  // have a kernel with fewer registers

}  // namespace

template <class T>
void total_variation(const VariationArgs<T>& args, const Launch& launch) {
  const bool usual = args.axis_count <= kUsualAxes;
  launch_blocks(launch, args.pieces,
                usual ? variation_kernel<T, kUsualAxes> : variation_kernel<T, kMaxAxes>, args);
}

template <class T>
void total_variation_gradient(const VariationGradientArgs<T>& args, const Launch& launch) {
  const bool usual = args.axis_count <= kUsualAxes;
  launch_blocks(launch, divide_up(args.size, kGradientShare),
                usual ? gradient_kernel<T, kUsualAxes> : gradient_kernel<T, kMaxAxes>, args);
}

INSTANTIATE(total_variation, VariationArgs);
INSTANTIATE(total_variation_gradient, VariationGradientArgs);

}  // namespace hsiforge::BACKEND
