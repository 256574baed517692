// Total variation: the sum of |differences| between neighbours along some axes of a flat array.
#pragma once

#include "math/real.h"

namespace hsiforge::BACKEND {

constexpr int kMaxAxes = 6;

// Element i has a next neighbour, at i + stride, where i % period < period - stride.
struct Axis {
  i64 stride, period;
  ARGUMENTS(stride, period)
};

template <class T>
struct VariationArgs {
  const T* x;        // [size]
  double* partials;  // [pieces]; the caller adds them up, so the order of additions is fixed
  i64 pieces, size, axis_count;
  Axis axes[kMaxAxes];
  ARGUMENTS(x, partials, pieces, size, axis_count, axes)
};

template <class T>
struct VariationGradientArgs {
  const T* x;         // [size]
  const T* upstream;  // []
  T* gradient;        // [size]
  i64 size, axis_count;
  Axis axes[kMaxAxes];
  ARGUMENTS(x, upstream, gradient, size, axis_count, axes)
};

template <class T>
void total_variation(const VariationArgs<T>& args, const Launch& launch);

template <class T>
void total_variation_gradient(const VariationGradientArgs<T>& args, const Launch& launch);

template <class Real>
HD Real variation(Real x, Real neighbour) {
  return fabs(x - neighbour);
}

// Its derivative in x times `upstream`: zero at a tie or a NaN, as in PyTorch.
template <class Real>
HD Real variation_slope(Real x, Real neighbour, Real upstream) {
  return (x > neighbour ? upstream : Real{}) - (x < neighbour ? upstream : Real{});
}

}  // namespace hsiforge::BACKEND
