#include "cuda/place.h"
#include "math/variability_step.h"

namespace hsiforge::BACKEND {
namespace {

// As in least_squares.cu, a thread's factorisation lives in local memory.
KERNEL variability_step_kernel(VariabilityStepArgs args) {
  for_places(args.edges, 1, [&](Place<double> at, i64) { step_pixel<0>(args, at); });
}

}  // namespace

void variability_step(const VariabilityStepArgs& args, const Launch& launch) {
  launch_blocks(launch, blocks_for(args.edges, 1), variability_step_kernel, args);
  if (args.edges.step != 0) update_flows(args.edges, args.out, args.state, launch);
}

}  // namespace hsiforge::BACKEND
