// What a formula may do with a `Real`: a float or double (CUDA) or a SIMD vector of them (CPU).
// Arithmetic, comparisons and `mask ? a : b` are built in for both; the rest is here.
//
// Everything lives in the backend's own namespace, so that the linker never swaps a function for
// its twin compiled for another instruction set. For that reason kernels use no standard
// containers.
#pragma once

#include <cmath>
#include <numbers>
#include <type_traits>

#include "backend.h"

#ifdef __CUDACC__
#define HD __host__ __device__ __forceinline__
#define UNROLL _Pragma("unroll")
#define NO_UNROLL _Pragma("unroll 1")
#else
#define HD [[gnu::always_inline]] inline
#define UNROLL _Pragma("GCC unroll 32")
#define NO_UNROLL _Pragma("GCC unroll 1")
#endif

#define INSTANTIATE(kernel, Args)                          \
  template void kernel(const Args<float>&, const Launch&); \
  template void kernel(const Args<double>&, const Launch&)

namespace hsiforge::BACKEND {

constexpr int kMaxMaterials = 32;

template <class V>
concept Vector = !std::is_class_v<V> && !std::is_pointer_v<V> && requires(V v) { v[0]; };

template <class T, int Lanes>
struct VectorOf {
#ifndef __CUDACC__
  typedef T type __attribute__((vector_size(Lanes * sizeof(T))));
#endif
};

template <class V>
struct Shape {
  using Scalar = V;
  template <class T>
  using With = T;
};

template <Vector V>
struct Shape<V> {
  using Scalar = std::remove_cvref_t<decltype(V{}[0])>;
  template <class T>
  using With = typename VectorOf<T, sizeof(V) / sizeof(Scalar)>::type;
};

template <class V>
using Scalar = typename Shape<V>::Scalar;

// As many lanes as V, each a T.
template <class T, class V>
using Like = typename Shape<V>::template With<T>;

// `value` in every lane. Subtracting zero is free, where adding it is not: -0 + 0 is +0.
template <class V, class T>
HD V splat(T value) {
  return static_cast<Scalar<V>>(value) - V{};
}

template <class T, class V>
HD Like<T, V> convert(V x) {
  if constexpr (Vector<V>) {
    return __builtin_convertvector(x, Like<T, V>);
  } else {
    return static_cast<T>(x);
  }
}

// Both give `b` when either is NaN.
template <class V>
HD V lesser(V a, V b) {
  return a < b ? a : b;
}

template <class V>
HD V greater(V a, V b) {
  return a > b ? a : b;
}

HD constexpr i64 divide_up(i64 count, i64 size) { return (count + size - 1) / size; }
HD constexpr i64 round_up(i64 count, i64 size) { return divide_up(count, size) * size; }

// c0 + x (c1 + x (...))
template <class Real, class... Rest>
HD Real polynomial(Real x, double c0, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return splat<Real>(c0);
  } else {
    return splat<Real>(c0) + x * polynomial(x, rest...);
  }
}

template <class Real>
struct SineCosine {
  Real sin, cos;
};

// The scalar forms. cpu/elementary.h has the vector ones.
using std::exp;
using std::fabs;
using std::log;
using std::rint;
using std::sqrt;

// The 64-bit product of the low half of `a` with `b`.
HD u64 multiply_low(u64 a, u32 b) { return static_cast<u64>(static_cast<u32>(a)) * b; }

HD bool any(bool mask) { return mask; }

// The place of the lowest bit that is set; one must be.
HD int lowest_bit(u32 bits) {
#ifdef __CUDA_ARCH__
  return __ffs(bits) - 1;
#else
  return __builtin_ctz(bits);
#endif
}

// Of an angle in half turns, which unlike radians reduces exactly.
template <class T>
  requires std::is_floating_point_v<T>
HD SineCosine<T> sincos_pi(T x) {
#ifdef __CUDA_ARCH__
  SineCosine<T> result;
  if constexpr (sizeof(T) == 4) {
    sincospif(x, &result.sin, &result.cos);
  } else {
    sincospi(x, &result.sin, &result.cos);
  }
  return result;
#else
  const long double angle = std::numbers::pi_v<long double> * std::remainder(x, T(2));
  return {static_cast<T>(std::sin(angle)), static_cast<T>(std::cos(angle))};
#endif
}

}  // namespace hsiforge::BACKEND

#ifdef HSIFORGE_VECTOR_BYTES
#include "cpu/elementary.h"
#endif

namespace hsiforge::BACKEND {

// Keeps a NaN in `x`. It follows the vector overloads of lesser and greater so that it finds them.
template <class V>
HD V clamp(V x, V low, V high) {
  return lesser(high, greater(low, x));
}

template <class Real>
HD Real leaky_relu(Real x, float slope) {
  return greater(x * slope, x);
}

}  // namespace hsiforge::BACKEND
