#include "math/variability_step.h"

#include "cpu/parallel.h"
#include "cpu/place.h"

namespace hsiforge::BACKEND {
namespace {

template <int Fixed>
void step_pixels(const VariabilityStepArgs args, i64 begin, i64 end) {
  for (i64 pixel = begin; pixel < end; pixel += kLanes<double>) {
    step_pixel<Fixed>(args, Place<double>{args.edges.columns + pixel, end - pixel});
  }
}

}  // namespace

void variability_step(const VariabilityStepArgs& args, const Launch& launch) {
  constexpr void (*kSteps[])(VariabilityStepArgs, i64, i64) = {
      step_pixels<0>, step_pixels<0>, step_pixels<0>, step_pixels<3>,
      step_pixels<4>, step_pixels<5>, step_pixels<6>};
  const i64 materials = args.edges.maps, pixels = args.edges.inner();
  const i64 run = round_up(divide_up(kGrain / 8, materials * materials), kLanes<double>);
  const auto step = kSteps[materials <= 6 ? materials : 0];
  parallel_ranges(launch.threads, pixels, run, [&](i64 begin, i64 end) { step(args, begin, end); });
  if (args.edges.step == 0) return;
  parallel_ranges(launch.threads, pixels, 8 * run, [&](i64 begin, i64 end) {
    const Edges<double> edges = args.edges;
    for (i64 m = 0; m < materials; ++m) {
      for_places<double>(edges.columns + begin, end - begin,
                         [&](auto at) { edges.update(at, m, args.out, args.state); });
    }
  });
}

}  // namespace hsiforge::BACKEND
