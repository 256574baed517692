#include "cpu/draw.h"

#include "cpu/parallel.h"

namespace hsiforge::BACKEND {

float* draw_into(float* buffer, const Stream& stream, Distribution kind, i64 first, i64 count) {
  constexpr int lanes = kLanes<float>, kParts = kDrawSpacing / lanes, kStretch = 16;
  const i64 skipped = first % kDrawRun, total = divide_up(skipped + count, kDrawRun) * kParts;
  // In stretches, whose stages are short enough for the processor to overlap several.
  for (i64 start = 0; start < total; start += kStretch) {
    const int size = lesser<i64>(kStretch, total - start);
    Simd<u32> words[kStretch][4];
    Simd<float> values[kStretch][4];
    for (int v = 0; v < size; ++v) {
      const Simd<u32> lane = lane_numbers<Simd<u32>>() + static_cast<u32>(v % kParts * lanes);
      draw_words(stream, first / kDrawRun + (start + v) / kParts, lane, words[v]);
    }
    if (kind == kNormal) normal_quads(words, values, size);
    for (int v = 0; v < size; ++v) {
      float* to = buffer + (start + v) / kParts * kDrawRun + v % kParts * lanes;
      UNROLL for (int i = 0; i < 4; ++i) {
        store(to + i * kDrawSpacing, kind == kNormal ? values[v][i] : uniform(words[v][i]));
      }
    }
  }
  return buffer + skipped;
}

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
