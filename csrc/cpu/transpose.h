// Turns a square of vectors, so that work along rows can have a row in each lane.
#pragma once

#include <utility>

#include "math/real.h"

namespace hsiforge::BACKEND {

// One half of each of two vectors, lane by lane in turn.
template <int Half, class V, int... Lane>
HD V interleaved(V a, V b, std::integer_sequence<int, Lane...>) {
  constexpr int lanes = sizeof...(Lane);
  return __builtin_shufflevector(a, b, (Half * lanes / 2 + Lane / 2 + Lane % 2 * lanes)...);
}

template <class V, int Lanes>
HD void transpose(V (&square)[Lanes]) {
  constexpr auto lanes = std::make_integer_sequence<int, Lanes>{};
  UNROLL for (int round = 0; round < __builtin_ctz(Lanes); ++round) {
    V next[Lanes];
    UNROLL for (int i = 0; i < Lanes / 2; ++i) {
      next[2 * i] = interleaved<0>(square[i], square[i + Lanes / 2], lanes);
      next[2 * i + 1] = interleaved<1>(square[i], square[i + Lanes / 2], lanes);
    }
    UNROLL for (int i = 0; i < Lanes; ++i) square[i] = next[i];
  }
}

}  // namespace hsiforge::BACKEND
