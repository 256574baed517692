#include "cuda/place.h"
#include "math/sparse_step.h"

namespace hsiforge::BACKEND {
namespace {

KERNEL sparse_step_kernel(SparseStepArgs args) {
  for_places(args.edges, args.edges.maps,
             [&](Place<float> at, i64 map) { update_prices(args, at, map); });
}

}  // namespace

void sparse_step(const SparseStepArgs& args, const Launch& launch) {
  update_flows(args.edges, args.fitted, args.estimate, launch);
  launch_blocks(launch, blocks_for(args.edges, args.edges.maps), sparse_step_kernel, args);
}

}  // namespace hsiforge::BACKEND
