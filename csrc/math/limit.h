// Keeps each pixel's largest abundances, and blends it towards an even mixture of those just enough
// that none is above a cap.
#pragma once

#include "math/real.h"

namespace hsiforge::BACKEND {

template <class T>
struct LimitArgs {
  const T* maps;  // [count, pixels, materials]
  T* out;         // the same
  i64 count, pixels, materials;
  double max_purity;  // infinite for none
  i64 max_materials;
  const double* limits;  // [count, 2]: each scene's own of those two
  ARGUMENTS(maps, out, count, pixels, materials, max_purity, max_materials, maybe(limits))
};

template <class T>
void limit(const LimitArgs<T>& args, const Launch& launch);

template <class T>
struct Limits {
  T cap, even;
  i32 kept, materials;

  HD Limits(const LimitArgs<T>& args, i64 n) : materials(args.materials) {
    const double most = args.limits ? args.limits[2 * n + 1] : args.max_materials;
    kept = greater(lesser<double>(most, materials), 1.0);
    cap = args.limits ? args.limits[2 * n] : args.max_purity, even = T(1) / kept;
  }

  // For one pixel or a vector of them, whose abundances are get(m) and become put(m, value).
  template <class Get, class Put>
  HD void apply(Get get, Put put) const {
    using Real = decltype(get(0));
    const Real zero{};
    // The last abundance that is kept, and its material. Of equal ones, the first are kept.
    Real least = splat<Real>(kept < materials ? HUGE_VAL : -HUGE_VAL), place = zero;
    const auto is_kept = [&](Real value, T m) {
      return (value > least) | ((value == least) & (m <= place));
    };
    for (i32 k = 0; kept < materials && k < kept; ++k) {
      Real next = splat<Real>(-HUGE_VAL), at = zero;
      for (i32 m = 0; m < materials; ++m) {
        const Real value = get(m), open = is_kept(value, m) ? next : value;
        at = open > next ? splat<Real>(m) : at, next = greater(open, next);
      }
      least = next, place = at;
    }
    Real purity = zero, total = zero, sum = zero;
    for (i32 m = 0; m < materials; ++m) {
      const Real value = get(m);
      purity = greater(value, purity), total += is_kept(value, m) ? value : zero, sum += value;
    }
    // A NaN spreads to the whole pixel.
    total = (kept < materials ? total : splat<Real>(1)) + (sum - sum), purity /= total;
    const Real blend = greater(purity - cap, zero) / greater(purity - even, splat<Real>(1e-30));
    for (i32 m = 0; m < materials; ++m) {
      const Real value = get(m), share = (is_kept(value, m) ? value : zero) / total;
      const Real aim = is_kept(value, m) ? splat<Real>(even) : zero;
      put(m, clamp(share + blend * (aim - share), zero, splat<Real>(cap)));
    }
  }
};

}  // namespace hsiforge::BACKEND
