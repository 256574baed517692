#include "math/variability_step.h"

#include "cpu/parallel.h"
#include "cpu/place.h"

namespace hsiforge::BACKEND {
namespace {

constexpr i64 kRun = 512;

template <class Size>
void step_pixels(const VariabilityStepArgs args, Size size, i64 begin, i64 end) {
  for (i64 pixel = begin; pixel < end; pixel += kLanes<double>) {
    step_pixel(args, size, Place<double, true>{args.edges.columns + pixel, end - pixel});
  }
}

void update_flows(const VariabilityStepArgs args, i64 begin, i64 end) {
  const Edges<double>& edges = args.edges;
  for (i64 m = 0; m < edges.maps && edges.step != 0; ++m) {
    for_places<double>(edges.columns + begin, end - begin,
                       [&](auto at) { edges.update(at, m, args.out, args.state); });
  }
}

}  // namespace

// The flows follow a row behind the abundances, while both are in the cache. Those of a thread's
// last row wait for the next thread's first.
void variability_step(const VariabilityStepArgs& args, const Launch& launch) {
  const i64 materials = args.edges.maps, pixels = args.edges.inner(), row = args.edges.columns;
  const i64 least = divide_up(kGrain / 8, materials * materials);
  const i64 share = round_up(greater(least, divide_up(pixels, launch.threads)), kLanes<double>);
  parallel_ranges(launch.threads, pixels, share, [&](i64 begin, i64 end) {
    for (i64 first = begin; first < end; first += kRun) {
      const i64 last = lesser(end, first + kRun);
      with_materials(materials, [&](auto size) { step_pixels(args, size, first, last); });
      update_flows(args, greater(begin, first - row), greater(begin, last - row));
    }
  });
  for (i64 begin = 0; begin < pixels; begin += share) {
    const i64 end = lesser(pixels, begin + share);
    update_flows(args, greater(begin, end - row), end);
  }
}

}  // namespace hsiforge::BACKEND
