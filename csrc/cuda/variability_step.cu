#include "cuda/place.h"
#include "math/variability_step.h"

namespace hsiforge::BACKEND {
namespace {

// With many materials, a thread's factorisation lives in local memory.
template <class Size>
KERNEL variability_step_kernel(VariabilityStepArgs args, Size size) {
  for_places(args.edges, 1, [&](Place<double> at, i64) { step_pixel(args, size, at); });
}

}  // namespace

void variability_step(const VariabilityStepArgs& args, const Launch& launch) {
  with_materials(args.edges.maps, [&]<class Size>(Size size) {
    launch_blocks(launch, blocks_for(args.edges, 1), variability_step_kernel<Size>, args, size);
  });
  if (args.edges.step != 0) update_flows(args.edges, args.out, args.state, launch);
}

}  // namespace hsiforge::BACKEND
