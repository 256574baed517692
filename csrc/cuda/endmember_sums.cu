// A block takes a piece of the pixels a run at a time, and each thread adds up columns of the
// result.
#include "cuda/place.h"
#include "math/endmember_sums.h"

namespace hsiforge::BACKEND {
namespace {

constexpr int kTogether = 4;  // materials that share a load of the cube

template <class T>
KERNEL endmember_sums_kernel(EndmemberSumsArgs<T> args) {
  __shared__ double explained[kThreads];
  const i64 bands = args.bands, materials = args.materials;
  for (i64 piece = blockIdx.x; piece < args.pieces; piece += gridDim.x) {
    const i64 end = args.first_pixel(piece + 1);
    for (i64 first = args.first_pixel(piece); first < end; first += kThreads) {
      const i64 run = lesser<i64>(kThreads, end - first), own = threadIdx.x;
      __syncthreads();
      if (own < run) explained[own] = args.explained(Place<double>{first + own});
      __syncthreads();
      for (i64 column = own; column < args.columns(); column += kThreads) {
        const auto value = [&](i64 k) {
          const i64 j = column - bands, pixel = first + k;
          if (j < 0) return (1 - explained[k]) * args.spectra[pixel * bands + column];
          if (j < materials) return explained[k] * args.anchor[j * args.pixels + pixel];
          return args.shares[(j - materials) * args.pixels + pixel];
        };
        for (i64 m = 0; m < materials; m += kTogether) {
          double sums[kTogether] = {};
          for (i64 k = 0; k < run; ++k) {
            const double factor = value(k);
            UNROLL for (int i = 0; i < kTogether; ++i) {
              sums[i] +=
                  factor * args.shares[lesser(m + i, materials - 1) * args.pixels + first + k];
            }
          }
          double* out = args.out + (piece * materials + m) * args.columns() + column;
          UNROLL for (int i = 0; i < kTogether; ++i) {
            if (m + i < materials) out[i * args.columns()] += sums[i];
          }
        }
      }
    }
  }
}

}  // namespace

template <class T>
void endmember_sums(const EndmemberSumsArgs<T>& args, const Launch& launch) {
  launch_blocks(launch, args.pieces, endmember_sums_kernel<T>, args);
}

INSTANTIATE(endmember_sums, EndmemberSumsArgs);

}  // namespace hsiforge::BACKEND
