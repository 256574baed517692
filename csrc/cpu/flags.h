// Between the masks of vectors and arrays of bool.
#pragma once

#include "math/real.h"

namespace hsiforge::BACKEND {

// The first `count` lanes, and never memory past them.
template <Vector Mask>
HD void store_flags(bool* to, Mask mask, i64 count) {
  const auto bytes = convert<signed char>(mask) & 1;
  if (count >= i64{sizeof bytes}) return void(__builtin_memcpy(to, &bytes, sizeof bytes));
  for (int lane = 0; lane < count; ++lane) to[lane] = bytes[lane];
}

template <Vector V>
HD auto load_flags(const bool* from, i64 count) {
  Like<signed char, V> bytes{};
  if (count >= i64{sizeof bytes}) {
    __builtin_memcpy(&bytes, from, sizeof bytes);
  } else {
    for (int lane = 0; lane < count; ++lane) bytes[lane] = from[lane];
  }
  return convert<Scalar<decltype(V{} > 0)>>(bytes) != 0;
}

}  // namespace hsiforge::BACKEND
