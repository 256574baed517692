#include "math/sparse_step.h"

#include "cpu/parallel.h"
#include "cpu/place.h"

namespace hsiforge::BACKEND {

// A thread takes a whole map, which is still in its cache for the second pass.
void sparse_step(const SparseStepArgs& given, const Launch& launch) {
  parallel_for(launch.threads, given.edges.maps, [&](i64 map, int) {
    const SparseStepArgs args = given;
    const Edges<float>& edges = args.edges;
    for_places<float>(edges.columns, edges.inner(),
                      [&](auto at) { edges.update(at, map, args.fitted, args.estimate); });
    for_places<float>(edges.columns, edges.inner(), [&](auto at) { update_prices(args, at, map); });
  });
}

}  // namespace hsiforge::BACKEND
