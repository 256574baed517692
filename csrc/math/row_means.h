// The means along each row of an image that set its noise, added in one order on any processor.
#pragma once

#include "math/real.h"

namespace hsiforge::BACKEND {

// Without gains, a row of `out` has the means of each channel and then those of its square. With
// them, it has the means of each channel times the squared gain, and then the mean of that square.
struct RowMeansArgs {
  const float* values;  // [rows, width, channels]
  const float* gains;   // [rows, width]
  float* out;           // [rows, 2 * channels], or [rows, channels + 1]
  i64 rows, width, channels;
  ARGUMENTS(values, maybe(gains), out, rows, width, channels)

  HD float* out_of(i64 row) const { return out + row * (gains ? channels + 1 : 2 * channels); }
};

void row_means(const RowMeansArgs& args, const Launch& launch);

// Pixels are summed in runs of this many, which keeps a long row's rounding small.
constexpr int kSummedRun = 16;

template <class Real>
struct RowSums {
  Real first, second;

  // Adds the run from pixel `x`, whose values read(x) gives.
  template <class Read>
  HD void add_run(const RowMeansArgs& args, i64 row, i64 x, Read read) {
    Real sum{}, squares{};
    const i64 end = lesser(args.width, x + kSummedRun);
    if (args.gains) {
      for (const float* gains = args.gains + row * args.width; x < end; ++x) {
        const float gain = gains[x];
        sum += gain * gain * read(x), squares += splat<Real>(gain) * gain;
      }
    } else {
      for (; x < end; ++x) {
        const Real value = read(x);
        sum += value, squares += value * value;
      }
    }
    first += sum, second += squares;
  }
};

}  // namespace hsiforge::BACKEND
