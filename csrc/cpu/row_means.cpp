#include "math/row_means.h"

#include "cpu/parallel.h"

namespace hsiforge::BACKEND {
namespace {

using V = Simd<float>;
constexpr int kEach = kLanes<float>;

void write_row(const RowMeansArgs args, i64 row, RowSums<V>* sums) {
  const i64 channels = args.channels;
  const float* values = args.values + row * args.width * channels;
  for (i64 i = 0; i < divide_up(channels, kEach); ++i) sums[i] = {V{}, V{}};
  for (i64 x = 0; x < args.width; x += kSummedRun) {
    const float* ahead = values + (x + kSummedRun) * channels;
    for_vectors<float>(channels, [&](i64 channel, i64 count) {
      // The next run in the order of memory, since this one is read across it.
      UNROLL for (int i = 0; i < kEach; ++i) __builtin_prefetch(ahead + (channel + i) * kSummedRun);
      const auto read = [&](i64 at) {
        return load_up_to<V>(values + at * channels + channel, count);
      };
      sums[channel / kEach].add_run(args, row, x, read);
    });
  }
  float* out = args.out_of(row);
  const float width = args.width;
  for_vectors<float>(channels, [&](i64 channel, i64 count) {
    store_up_to(out + channel, sums[channel / kEach].first / width, count);
    if (!args.gains)
      store_up_to(out + channels + channel, sums[channel / kEach].second / width, count);
  });
  if (args.gains) out[channels] = sums[0].second[0] / width;
}

}  // namespace

void row_means(const RowMeansArgs& args, const Launch& launch) {
  const i64 each = divide_up(kGrain, (args.width + 1) * round_up(args.channels, kEach));
  const Scratch<RowSums<V>> sums(launch.threads, divide_up(args.channels, kEach));
  parallel_for(launch.threads, divide_up(args.rows, each), [&](i64 item, int thread) {
    for (i64 row = item * each; row < lesser(args.rows, (item + 1) * each); ++row) {
      write_row(args, row, sums[thread]);
    }
  });
}

}  // namespace hsiforge::BACKEND
