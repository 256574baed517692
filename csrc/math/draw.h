// Plain random numbers, for the stages that are put together in Python.
#pragma once

#include "math/random.h"

namespace hsiforge::BACKEND {

struct DrawArgs {
  const i64* scenes;  // [count]
  float* out;         // [count, size]
  i64 count, size;
  u64 seed;
  i64 stage, normal;
};

void draw(const DrawArgs& args, const Launch& launch);

// A run of 64 values comes from 16 positions, a quarter from each of their words, so that vectors
// of any width store whole.
constexpr int kDrawSpacing = 16;
constexpr int kDrawRun = 4 * kDrawSpacing;

// Values kDrawRun * run + kDrawSpacing * i + lane of a scene, for each i.
template <class Word>
HD void draw_values(const DrawArgs& args, i64 scene, i64 run, Word lane,
                    Like<float, Word> (&values)[4]) {
  Word words[4];
  random_words({args.seed, scene, static_cast<Stage>(args.stage)}, lane, splat<Word>(run), words);
  if (args.normal) return normal_quad(words, values);
  UNROLL for (int i = 0; i < 4; ++i) values[i] = uniform(words[i]);
}

}  // namespace hsiforge::BACKEND
