// Adjacent pixels of flat maps, a vector at a time.
#pragma once

#include "math/real.h"

namespace hsiforge::BACKEND {

// `Fetching` is for a loop over more maps than the processor follows by itself.
template <class T, bool Fetching = false>
struct Place {
  i64 pixel, count;
  HD Simd<T> load(const T* map) const {
    if (Fetching) __builtin_prefetch(map + pixel + 8 * kLanes<T>);
    return load_up_to<Simd<T>>(map + pixel, count);
  }
  // From an array with `stride` values for each pixel.
  HD Simd<T> load(const T* map, int stride) const {
    Simd<T> value{}, last{};
    if (count < kLanes<T>) {
      for (int lane = 0; lane < count; ++lane) last[lane] = map[(pixel + lane) * stride];
      return last;
    }
    UNROLL for (int lane = 0; lane < kLanes<T>; ++lane) value[lane] = map[(pixel + lane) * stride];
    return value;
  }
  HD void store(T* map, Simd<T> value) const {
    if (Fetching) __builtin_prefetch(map + pixel + 8 * kLanes<T>);
    store_up_to(map + pixel, value, count);
  }
};

template <class T, class Body>
HD void for_places(i64 first, i64 count, Body body) {
  for_vectors<T>(count, [&](i64 i, i64 lanes)
                            __attribute__((always_inline)) { body(Place<T>{first + i, lanes}); });
}

}  // namespace hsiforge::BACKEND
