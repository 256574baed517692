// A block sums one 64 × 64 square of the matrix over a piece of the pixels, 4 × 4 to a thread.
#include "cuda/launch.h"
#include "math/moments.h"

namespace hsiforge::BACKEND {
namespace {

constexpr int kSquare = 64, kOwn = 4, kDepth = 32;
static_assert(kSquare * kSquare == kThreads * kOwn * kOwn && kMomentRun % kDepth == 0);

template <class T>
KERNEL moments_kernel(MomentArgs<T> args, i64 across) {
  __shared__ Pack<float, kOwn> staged[2][kDepth][kSquare / kOwn];
  const int y = threadIdx.x / (kSquare / kOwn), x = threadIdx.x % (kSquare / kOwn);
  const i64 side = args.side();
  for (i64 item = blockIdx.x; item < args.pieces * across * across; item += gridDim.x) {
    const i64 piece = item / (across * across), end = args.first_pixel(piece + 1);
    const i64 top = item / across % across * kSquare, left = item % across * kSquare;
    if (top > left) continue;
    double totals[kOwn][kOwn] = {};
    for (i64 run = args.first_pixel(piece); run < end; run += kMomentRun) {
      float sums[kOwn][kOwn] = {};
      for (i64 first = run; first < lesser(end, run + kMomentRun); first += kDepth) {
        __syncthreads();
        UNROLL_A_LITTLE for (int i = threadIdx.x; i < 2 * kDepth * kSquare; i += kThreads) {
          const int half = i / (kDepth * kSquare), k = i / kSquare % kDepth, at = i % kSquare;
          staged[half][k][at / kOwn][at % kOwn] =
              first + k < end ? centred(args, first + k, (half ? left : top) + at) : 0;
        }
        __syncthreads();
        UNROLL_A_LITTLE for (int k = 0; k < kDepth; ++k) {
          const Pack<float, kOwn> a = staged[0][k][y], b = staged[1][k][x];
          UNROLL for (int i = 0; i < kOwn * kOwn; ++i) {
            sums[i / kOwn][i % kOwn] += a[i / kOwn] * b[i % kOwn];
          }
        }
      }
      UNROLL for (int i = 0; i < kOwn * kOwn; ++i) {
        totals[i / kOwn][i % kOwn] += sums[i / kOwn][i % kOwn];
      }
    }
    UNROLL for (int i = 0; i < kOwn * kOwn; ++i) {
      const i64 row = top + y * kOwn + i / kOwn, column = left + x * kOwn + i % kOwn;
      if (row < side && column < side) {
        args.out[(piece * side + row) * side + column] = totals[i / kOwn][i % kOwn];
      }
    }
  }
}

}  // namespace

template <class T>
void moments(const MomentArgs<T>& args, const Launch& launch) {
  const i64 across = divide_up(args.side(), kSquare);
  launch_blocks(launch, args.pieces * across * across, moments_kernel<T>, args, across);
}

INSTANTIATE(moments, MomentArgs);

}  // namespace hsiforge::BACKEND
