#include "cuda/launch.h"
#include "math/fma_peak.h"

namespace hsiforge::BACKEND {
namespace {

template <class T>
KERNEL fma_peak_kernel(FmaPeakArgs<T> args, Teams teams) {
  for (i64 i = teams.first_row(); i < args.count; i += teams.row_step()) {
    args.values[i] = multiply_add_chains(args.values[i], args.steps);
  }
}

}  // namespace

template <class T>
void fma_peak(const FmaPeakArgs<T>& args, const Launch& launch) {
  const Teams teams(1);
  launch_blocks(launch, teams.blocks(args.count), fma_peak_kernel<T>, args, teams);
}

INSTANTIATE(fma_peak, FmaPeakArgs);

}  // namespace hsiforge::BACKEND
