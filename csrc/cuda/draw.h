// Plain draws, for a kernel that uses them at once.
#pragma once

#include "cuda/launch.h"
#include "math/draw.h"

namespace hsiforge::BACKEND {

// The block's threads share out use(i, value) for `count` values from the `first` on.
template <Distribution Kind, class Use>
DEVICE void for_draws(const Stream& stream, i64 first, int count, Use use) {
  const int skipped = first % kDrawRun, items = divide_up(skipped + count, kDrawRun) * kDrawSpacing;
  for (int item = threadIdx.x; item < items; item += kThreads) {
    const int run = item / kDrawSpacing, lane = item % kDrawSpacing;
    u32 words[4];
    float normals[4];
    draw_words<u32>(stream, first / kDrawRun + run, lane, words);
    if constexpr (Kind == kNormal) normal_quad(words, normals);
    UNROLL for (int i = 0; i < 4; ++i) {
      const int at = run * kDrawRun + i * kDrawSpacing + lane - skipped;
      if (at >= 0 && at < count) use(at, Kind == kNormal ? normals[i] : uniform(words[i]));
    }
  }
}

}  // namespace hsiforge::BACKEND
