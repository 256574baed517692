// Adjacent pixels of flat maps, a vector at a time.
#pragma once

#include "math/real.h"

namespace hsiforge::BACKEND {

template <class T>
struct Place {
  i64 pixel, count;
  HD Simd<T> load(const T* map) const { return load_up_to<Simd<T>>(map + pixel, count); }
  HD void store(T* map, Simd<T> value) const { store_up_to(map + pixel, value, count); }
};

template <class T, class Body>
HD void for_places(i64 first, i64 count, Body body) {
  for_vectors<T>(count, [&](i64 i, i64 lanes)
                            __attribute__((always_inline)) { body(Place<T>{first + i, lanes}); });
}

}  // namespace hsiforge::BACKEND
