// Plain random numbers, for the stages that are put together in Python.
#pragma once

#include "math/random.h"

namespace hsiforge::BACKEND {

enum Distribution { kUniform, kNormal, kLogGamma };

struct DrawArgs {
  const i64* scenes;  // [count]
  float* out;         // [count, size]
  i64 count, size;
  u64 seed;
  i64 stage, distribution;
  double shape;         // of the gamma distribution
  const float* shapes;  // [count], in its place
  i64 first_run;        // of a longer draw, whose values these are
  ARGUMENTS(scenes, out, count, size, seed, stage, distribution, shape, maybe(shapes), first_run)
};

void draw(const DrawArgs& args, const Launch& launch);

// A run of 64 values comes from 16 positions, a quarter from each of their words, so that vectors
// of any width store whole.
constexpr int kDrawSpacing = 16;
constexpr int kDrawRun = 4 * kDrawSpacing;

// Those that give values kDrawRun * run + kDrawSpacing * i + lane, for each i.
template <class Word>
HD void draw_words(const Stream& stream, i64 run, Word lane, Word (&words)[4]) {
  random_words(stream, lane, splat<Word>(run), words);
}

// One uniform value by its place.
HD float uniform_at(const Stream& stream, i64 place) {
  u32 words[4];
  draw_words<u32>(stream, place / kDrawRun, place % kDrawSpacing, words);
  const int i = place % kDrawRun / kDrawSpacing;
  return uniform(i == 0 ? words[0] : i == 1 ? words[1] : i == 2 ? words[2] : words[3]);
}

// The logarithm of a gamma variate (Marsaglia and Tsang 2000), which at small shapes would itself
// underflow. It is drawn at shape + 1, where nearly every attempt is accepted, and scaled down.
template <class Word, class Real>
HD void draw_log_gamma(const Stream& stream, Word lane, Word run, float shape, Real (&values)[4]) {
  constexpr u32 kMostAttempts = 16;
  const float d = shape + 2.0f / 3, c = 1 / sqrt(9 * d);
  Word words[4], tests[4];
  Real normals[4], logs[4];  // of the accepted cube; NaN until there is one
  UNROLL for (int i = 0; i < 4; ++i) logs[i] = splat<Real>(NAN);
  for (u32 attempt = 1, waiting = 1; waiting && attempt <= kMostAttempts; ++attempt) {
    random_words(stream, lane + (attempt << 9), run, words);
    random_words(stream, lane + (attempt << 9 | 1 << 8), run, tests);
    normal_quad(words, normals);
    waiting = 0;
    UNROLL for (int i = 0; i < 4; ++i) {
      const Real x = normals[i], root = greater(1 + c * x, splat<Real>(1e-10)),
                 log_v = 3 * log(root);
      const auto accepted =
          log(uniform(tests[i])) < x * x / 2 + d * (1 - root * root * root + log_v);
      logs[i] = (logs[i] != logs[i]) & accepted ? log_v : logs[i];
      waiting |= any(logs[i] != logs[i]);
    }
  }
  random_words(stream, lane, run, words);
  UNROLL for (int i = 0; i < 4; ++i) values[i] = logs[i] + log(d) + log(uniform(words[i])) / shape;
}

// Values kDrawRun * run + kDrawSpacing * i + lane of the batch's scene n, for each i.
template <class Word>
HD void draw_values(const DrawArgs& args, i64 n, i64 run, Word lane,
                    Like<float, Word> (&values)[4]) {
  const Stream stream{args.seed, args.scenes[n], static_cast<Stage>(args.stage)};
  run += args.first_run;
  if (args.distribution == kLogGamma) {
    const float shape = args.shapes ? args.shapes[n] : args.shape;
    return draw_log_gamma(stream, lane, splat<Word>(run), shape, values);
  }
  Word words[4];
  draw_words(stream, run, lane, words);
  if (args.distribution == kNormal) return normal_quad(words, values);
  UNROLL for (int i = 0; i < 4; ++i) values[i] = uniform(words[i]);
}

}  // namespace hsiforge::BACKEND
