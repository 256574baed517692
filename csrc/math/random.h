// Counter-based randomness: a draw is a pure function of seed, scene, stage and position.
#pragma once

#include "math/real.h"

namespace hsiforge::BACKEND {

// Stored recipes depend on these numbers. hsiforge/ops/draw.py numbers the other stages.
enum class Stage : u32 {
  kAutomaton = 1,
  kCodes = 2,
  kNoise = 3,
  kTexture = 4,
  kModes = 5,
  kLayout = 6
};

struct Stream {
  u64 seed;
  i64 scene;  // below 2^48
  Stage stage;
};

// Philox4x32 with 7 rounds, the fewest that pass BigCrush (Salmon, Moraes, Dror and Shaw 2011).
// Each word is the low half of a Wide, where products land; the high halves mean nothing. The first
// two words of each of the N counters come in. A round waits for the one before, so a CPU is kept
// busy only by the rounds of several counters side by side.
template <class Wide, int N>
HD void philox(const Stream& stream, Wide (&counters)[N][4]) {
  u32 key0 = static_cast<u32>(stream.seed), key1 = static_cast<u32>(stream.seed >> 32);
  UNROLL for (int n = 0; n < N; ++n) {
    counters[n][2] = splat<Wide>(stream.scene);
    counters[n][3] = splat<Wide>(stream.scene >> 32 | static_cast<u32>(stream.stage) << 16);
  }
  UNROLL for (int round = 0; round < 7; ++round) {
    UNROLL for (int n = 0; n < N; ++n) {
      Wide &a = counters[n][0], &b = counters[n][1], &c = counters[n][2], &d = counters[n][3];
      const Wide first = multiply_low(a, 0xD2511F53u), second = multiply_low(c, 0xCD9E8D57u);
      a = second >> 32 ^ (b ^ key0), b = second;
      c = first >> 32 ^ (d ^ key1), d = first;
    }
    key0 += 0x9E3779B9u, key1 += 0xBB67AE85u;
  }
}

// Four independent words for each (position, draw).
template <class Word, int N>
HD void random_words(const Stream& stream, const Word (&positions)[N], Word draw,
                     Word (&words)[N][4]) {
  if constexpr (Vector<Word>) {
    using Wide = typename VectorOf<u64, sizeof(Word) / sizeof(u64)>::type;
    Wide halves[2 * N][4];
    UNROLL for (int n = 0; n < 2 * N; ++n) {
      halves[n][0] = (Wide)positions[n / 2] >> n % 2 * 32, halves[n][1] = (Wide)draw >> n % 2 * 32;
    }
    philox(stream, halves);
    UNROLL for (int n = 0; n < N; ++n) {
      UNROLL for (int i = 0; i < 4; ++i) {
        words[n][i] = (Word)((halves[2 * n][i] & 0xffffffff) | halves[2 * n + 1][i] << 32);
      }
    }
  } else {
    u64 wide[N][4];
    UNROLL for (int n = 0; n < N; ++n) wide[n][0] = positions[n], wide[n][1] = draw;
    philox(stream, wide);
    UNROLL for (int n = 0; n < N; ++n) {
      UNROLL for (int i = 0; i < 4; ++i) words[n][i] = static_cast<u32>(wide[n][i]);
    }
  }
}

template <class Word>
HD void random_words(const Stream& stream, Word position, Word draw, Word (&words)[4]) {
  Word one[1][4];
  random_words(stream, {position}, draw, one);
  UNROLL for (int i = 0; i < 4; ++i) words[i] = one[0][i];
}

// In (0, 1): the middle of one of 2^23 equal cells, which float holds exactly.
template <class Word>
HD Like<float, Word> uniform(Word word) {
  return convert<float>(convert<i32>(word >> 9)) * 0x1p-23f + 0x1p-24f;
}

// The inverse error function in single precision (Giles, "Approximating the erfinv function").
template <class Real>
HD Real inverse_erf(Real x) {
  const Real w = -log((1 - x) * (1 + x));
  Real p =
      polynomial(w - 2.5f, 1.50140941, 0.246640727, -0.00417768164, -0.00125372503, 0.00021858087,
                 -4.39150654e-06, -3.5233877e-06, 3.43273939e-07, 2.81022636e-08);
  if (any(w >= 5)) {
    const Real tail =
        polynomial(sqrt(w) - 3, 2.83297682, 1.00167406, 0.00943887047, -0.0076224613, 0.00573950773,
                   -0.00367342844, 0.00134934322, 0.000100950558, -0.000200214257);
    p = w >= 5 ? tail : p;
  }
  return p * x;
}

// The error function, within 2e-7 (Abramowitz and Stegun 7.1.26) and strictly inside (-1, 1).
template <class Real>
HD Real bounded_erf(Real x) {
  const Real t = 1 / (1 + 0.3275911f * fabs(x));
  const Real tail =
      t * exp(-x * x) *
      polynomial(t, 0.254829592, -0.284496736, 1.421413741, -1.453152027, 1.061405429);
  const Real size = 1 - greater(tail, splat<Real>(0x1p-23));
  return x < 0 ? -size : size;
}

// A rank is a uniform on (-1, 1): where a draw stands in its distribution, whichever that is.
template <class Word>
HD Like<float, Word> rank_of_word(Word word) {
  return 2 * uniform(word) - 1;
}

template <class Real>
HD Real rank_of_normal(Real normal) {
  return bounded_erf(normal * splat<Real>(std::numbers::sqrt2 / 2));
}

// The standard normal restricted to [-t, t], where `mass` is erf(t / sqrt 2).
template <class Real>
HD Real truncated_normal(Real rank, float mass) {
  return inverse_erf(rank * mass) * splat<Real>(std::numbers::sqrt2);
}

// Box and Muller: a radius and a direction, each from one word, make two standard normals.
template <class Word>
HD Like<float, Word> normal_radius(Word word) {
  return sqrt(-2 * log(uniform(word)));
}

// The direction is 2 pi uniform(word). Its top bit turns it by half, and the rest is pi (1/2 + t),
// with t small enough for the polynomials of least greatest error, 5e-8.
template <class Word, class Real>
HD void normal_pair(Real radius, Word word, Real& x, Real& y) {
  const Real t = convert<float>(convert<i32>(word >> 9 & 0x3fffff)) * 0x1p-22f + (0x1p-23f - 0.5f);
  const Real square = t * t, reach = convert<i32>(word) < 0 ? -radius : radius;
  x = reach * t *
      polynomial(square, -3.14159258, 5.16770688, -2.55003138, 0.598045172, -0.0772201242);
  y = reach * polynomial(square, 0.999999953, -4.93479286, 4.05841191, -1.33188014, 0.219696764);
}

// Four standard normals from each of `count` draws. The two loops keep chains of dependent
// instructions short, so that a CPU overlaps them.
template <class Word, class Real>
HD void normal_quads(const Word (*words)[4], Real (*normals)[4], int count) {
  for (int n = 0; n < count; ++n) {
    UNROLL for (int i = 0; i < 4; i += 2) normals[n][i] = normal_radius(words[n][i]);
  }
  for (int n = 0; n < count; ++n) {
    UNROLL for (int i = 0; i < 4; i += 2) {
      normal_pair(normals[n][i], words[n][i + 1], normals[n][i], normals[n][i + 1]);
    }
  }
}

template <class Word, class Real>
HD void normal_quad(const Word (&words)[4], Real (&normals)[4]) {
  normal_quads(&words, &normals, 1);
}

}  // namespace hsiforge::BACKEND
