// A block takes a piece of the pixels a run at a time. Its warps each update pixels, a material to
// a lane; then its threads each add up columns of the result.
#include "cuda/launch.h"
#include "math/nmf.h"

namespace hsiforge::BACKEND {
namespace {

static_assert(kMaxMaterials == kWarp && kNmfRun % kWarps == 0);

KERNEL nmf_kernel(NmfArgs args) {
  __shared__ float shares[kNmfRun][kMaxMaterials];
  const int lane = threadIdx.x % kWarp, materials = args.materials;
  const i64 bands = args.bands, stride = bands + kMaxMaterials;
  for (i64 piece = blockIdx.x; piece < args.pieces; piece += gridDim.x) {
    const i64 end = args.first_pixel(piece + 1);
    for (i64 first = args.first_pixel(piece); first < end; first += kNmfRun) {
      const int run = lesser<i64>(kNmfRun, end - first);
      const float* spectra = args.spectra + first * bands;
      __syncthreads();
      for (int k = threadIdx.x / kWarp; k < run; k += kWarps) {
        const float* old = args.shares + (first + k) * materials;
        float fit = 0, model = 0;
        for (int m = 0; m < materials; ++m) {
          float sum = 0;
          UNROLL_A_LITTLE for (i64 band = lane; band < bands; band += kWarp) {
            sum += spectra[k * bands + band] * args.endmembers[m * bands + band];
          }
          sum = sum_over_threads(sum, kWarp);
          if (lane == m) fit = sum;
          if (lane < materials) model += old[m] * args.gram[m * materials + lane];
        }
        shares[k][lane] = lane < materials ? updated_share(args, old[lane], fit, model) : 0;
      }
      __syncthreads();
      for (int i = threadIdx.x; i < run * materials; i += kThreads) {
        args.shares[first * materials + i] = shares[i / materials][i % materials];
      }
      for (i64 column = threadIdx.x; column < stride; column += kThreads) {
        for (int m = 0; m < materials; ++m) {
          float sum = 0;
          UNROLL_A_LITTLE for (int k = 0; k < run; ++k) {
            sum += shares[k][m] *
                   (column < bands ? spectra[k * bands + column] : shares[k][column - bands]);
          }
          args.out[(piece * materials + m) * stride + column] += sum;
        }
      }
    }
  }
}

}  // namespace

void nmf(const NmfArgs& args, const Launch& launch) {
  launch_blocks(launch, args.pieces, nmf_kernel, args);
}

}  // namespace hsiforge::BACKEND
