// A thread follows one channel of one row.
#include "cuda/launch.h"
#include "math/row_means.h"

namespace hsiforge::BACKEND {
namespace {

KERNEL row_means_kernel(const __grid_constant__ RowMeansArgs args, Teams threads) {
  const i64 channels = args.channels;
  for (i64 item = threads.first_row(); item < args.rows * channels; item += threads.row_step()) {
    const i64 row = item / channels, channel = item - row * channels;
    const float* values = args.values + row * args.width * channels + channel;
    RowSums<float> sums{};
    for (i64 x = 0; x < args.width; x += kSummedRun) {
      sums.add_run(args, row, x, [=](i64 at) { return values[at * channels]; });
    }
    float* out = args.out_of(row);
    out[channel] = sums.first / args.width;
    if (!args.gains || !channel) out[channels + channel] = sums.second / args.width;
  }
}

}  // namespace

void row_means(const RowMeansArgs& args, const Launch& launch) {
  const Teams threads(1);
  launch_blocks(launch, threads.blocks(args.rows * args.channels), row_means_kernel, args, threads);
}

}  // namespace hsiforge::BACKEND
