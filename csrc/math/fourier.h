// The discrete Fourier transform of a length whose factors are 2, 3 and 5, in Stockham's order:
// each stage goes from one buffer to another, and none has to sort.
#pragma once

#include "math/real.h"

namespace hsiforge::BACKEND {

template <class Real>
struct Complex {
  Real re, im;

  HD friend Complex operator+(Complex a, Complex b) { return {a.re + b.re, a.im + b.im}; }
  HD friend Complex operator-(Complex a, Complex b) { return {a.re - b.re, a.im - b.im}; }
  HD friend Complex operator*(float a, Complex b) { return {a * b.re, a * b.im}; }
  HD Complex turned(SineCosine<float> clockwise) const {
    return {re * clockwise.cos + im * clockwise.sin, im * clockwise.cos - re * clockwise.sin};
  }
  HD Complex times_minus_i() const { return {im, -re}; }
};

template <class C>
HD void short_transform(C (&v)[2]) {
  const C first = v[0];
  v[0] = first + v[1], v[1] = first - v[1];
}

template <class C>
HD void short_transform(C (&v)[3]) {
  const C sum = v[1] + v[2], middle = v[0] - 0.5f * sum;
  const C side = 0.8660254038f * (v[1] - v[2]).times_minus_i();
  v[0] = v[0] + sum, v[1] = middle + side, v[2] = middle - side;
}

template <class C>
HD void short_transform(C (&v)[4]) {
  const C even = v[0] + v[2], odd = v[1] + v[3], middle = v[0] - v[2];
  const C side = (v[1] - v[3]).times_minus_i();
  v[0] = even + odd, v[1] = middle + side, v[2] = even - odd, v[3] = middle - side;
}

template <class C>
HD void short_transform(C (&v)[5]) {
  constexpr float kCos1 = 0.3090169944f, kCos2 = -0.8090169944f;  // of one and two fifths of a turn
  constexpr float kSin1 = 0.9510565163f, kSin2 = 0.5877852523f;
  const C outer = v[1] + v[4], inner = v[2] + v[3];
  const C wide = (v[1] - v[4]).times_minus_i(), narrow = (v[2] - v[3]).times_minus_i();
  const C middle1 = v[0] + kCos1 * outer + kCos2 * inner, side1 = kSin1 * wide + kSin2 * narrow;
  const C middle2 = v[0] + kCos2 * outer + kCos1 * inner, side2 = kSin2 * wide - kSin1 * narrow;
  v[0] = v[0] + outer + inner;
  v[1] = middle1 + side1, v[4] = middle1 - side1, v[2] = middle2 + side2, v[3] = middle2 - side2;
}

// Joins `Radix` transforms of length `span` into one.
template <int Radix>
struct FourierStage {
  int length, span;

  HD int butterflies() const { return length / Radix; }
  HD int joined() const { return span * Radix; }

  // Place k of a group's transforms. turn(i) is the angle of i / joined() of a turn.
  template <class C, class Turn>
  HD void butterfly(const C* from, C* to, int group, int k, Turn turn) const {
    C v[Radix];
    UNROLL for (int q = 0; q < Radix; ++q) {
      v[q] = from[group * span + k + q * butterflies()];
      if (q) v[q] = v[q].turned(turn(q * k));
    }
    short_transform(v);
    UNROLL for (int q = 0; q < Radix; ++q) to[group * joined() + k + q * span] = v[q];
  }
};

// Calls run(stage, from, to) for each stage, and gives the buffer that holds the result.
template <class C, class Run>
HD C* fourier(int length, C* from, C* to, Run run) {
  int span = 1;
  while (span < length) {
    const int rest = length / span;
    const auto take = [&](auto stage) { run(stage, from, to), span = stage.joined(); };
    if (rest % 4 == 0) {
      take(FourierStage<4>{length, span});
    } else if (rest % 2 == 0) {
      take(FourierStage<2>{length, span});
    } else if (rest % 3 == 0) {
      take(FourierStage<3>{length, span});
    } else {
      take(FourierStage<5>{length, span});
    }
    C* const done = to;
    to = from, from = done;
  }
  return from;
}

}  // namespace hsiforge::BACKEND
