#include "math/draw.h"

#include "cpu/parallel.h"

namespace hsiforge::BACKEND {

void draw(const DrawArgs& args, const Launch& launch) {
  const i64 runs = divide_up(args.size, kDrawRun);
  parallel_ranges(
      launch.threads, args.count * runs, kGrain / kDrawRun / 2, [&](i64 begin, i64 end) {
        for (i64 item = begin, n = begin / runs, run = begin % runs; item < end; ++item) {
          float* out = args.out + n * args.size + run * kDrawRun;
          const i64 room = args.size - run * kDrawRun;
          for (u32 lane = 0; lane < kDrawSpacing; lane += kLanes<float>) {
            Simd<float> values[4];
            draw_values(args, n, run, lane_numbers<Simd<u32>>() + lane, values);
            UNROLL for (int i = 0; i < 4; ++i) {
              if (const i64 place = i * kDrawSpacing + lane; place < room)
                store_up_to(out + place, values[i], room - place);
            }
          }
          if (++run == runs) run = 0, ++n;
        }
      });
}

}  // namespace hsiforge::BACKEND
