// Penalties on the differences between adjacent pixels, through their dual variables: a flow on
// each edge, bounded for total variation and leaking for squared differences.
//
// A map is flat. Its first and last rows, and its last column, are never usable, so that every
// other pixel has four neighbours and no edge wraps round. A Place is the pixels that one thread
// takes at once; it loads and stores a Real.
#pragma once

#include "math/real.h"

namespace hsiforge::BACKEND {

template <class T>
struct Edges {
  const T* usable;  // [rows, columns], 0 or 1
  T* flows;         // [maps, 2, rows, columns]: to the right and down; changed in place
  i64 rows, columns, maps;
  double step, kept, limit;  // flow = clamp(kept (flow + step × difference), ±limit)
  double relaxation;         // how far a variable goes towards its new value; from 1 to 2
  ARGUMENTS(usable, flows, rows, columns, maps, step, kept, limit, relaxation)

  HD i64 size() const { return rows * columns; }
  HD i64 inner() const { return size() - 2 * columns; }  // pixels, from `columns` on

  template <class Real>
  HD Real relaxed(Real old, Real now) const {
    return old + splat<Real>(relaxation) * (now - old);
  }

  // The penalty's downhill slope at a pixel.
  template <class Place>
  HD auto pull(Place at, i64 map) const {
    const T *right = flows + 2 * map * size(), *down = right + size();
    return at.load(right) - at.load(right - 1) + at.load(down) - at.load(down - columns);
  }

  // From a map carried as far beyond `now` as that is from `before`.
  template <class Place>
  HD void update(Place at, i64 map, const T* now, const T* before) const {
    using Real = decltype(at.load(now));
    const auto ahead = [&](i64 shift) {
      return 2 * at.load(now + map * size() + shift) - at.load(before + map * size() + shift);
    };
    const Real here = ahead(0), bound = at.load(usable) != 0 ? splat<Real>(limit) : Real{};
    UNROLL for (int axis = 0; axis < 2; ++axis) {
      const i64 shift = axis ? columns : 1;
      T* flow = flows + (2 * map + axis) * size();
      const Real old = at.load(flow), moved = old + splat<Real>(step) * (ahead(shift) - here);
      const Real most = at.load(usable + shift) != 0 ? bound : Real{};
      at.store(flow, relaxed(old, clamp(splat<Real>(kept) * moved, -most, most)));
    }
  }
};

}  // namespace hsiforge::BACKEND
