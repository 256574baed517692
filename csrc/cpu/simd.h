// The backend's vector type, and the few operations that vector extensions cannot spell.
#pragma once

#if defined(__x86_64__)
#pragma GCC diagnostic push
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"  // GCC 12 misjudges its own AVX-512 header
#endif
#pragma GCC diagnostic ignored "-Wuninitialized"
#include <immintrin.h>
#pragma GCC diagnostic pop
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#include "math/real.h"

// The emulated AVX-512 backend has vectors wider than its processor's, and takes the portable
// forms.
#if defined(__AVX512F__)
#define X86(name) _mm512_##name
#define X86_TYPE(suffix) __m512##suffix
#elif defined(__AVX2__)
#define X86(name) _mm256_##name
#define X86_TYPE(suffix) __m256##suffix
#elif defined(__x86_64__) && HSIFORGE_VECTOR_BYTES == 16
#define X86(name) _mm_##name
#define X86_TYPE(suffix) __m128##suffix
#elif defined(__aarch64__) && HSIFORGE_VECTOR_BYTES == 16
#define NEON
#endif

namespace hsiforge::BACKEND {

template <class T>
constexpr int kLanes = HSIFORGE_VECTOR_BYTES / sizeof(T);

template <class T>
using Simd = typename VectorOf<T, kLanes<T>>::type;

#if defined(NEON) || HSIFORGE_VECTOR_BYTES == 64
constexpr int kRegisters = 32;
#else
constexpr int kRegisters = 16;
#endif

// Memory need not be aligned. A typed access, unlike memcpy, tells the compiler what it cannot
// alias.
template <class V>
struct Unaligned {
  typedef V type __attribute__((aligned(alignof(Scalar<V>))));
};

template <class V>
HD V load(const Scalar<V>* from) {
  return *reinterpret_cast<const typename Unaligned<V>::type*>(from);
}

template <class V>
HD void store(Scalar<V>* to, V value) {
  *reinterpret_cast<typename Unaligned<V>::type*>(to) = value;
}

// Asks for the memory that a loop, now at `place`, reaches soon. A processor's own fetching ahead
// stops at each page, and loses track of a loop that goes through several rows at once.
template <class T>
HD void fetch_ahead(const T* place, i64 count = 1) {
  constexpr i64 kDistance = 2048, kLine = 64;
  const char* first = reinterpret_cast<const char*>(place) + kDistance;
  for (i64 byte = 0; byte < count * i64{sizeof(T)}; byte += kLine) __builtin_prefetch(first + byte);
}

template <Vector V>
HD V lane_numbers() {
  V numbers{};
  constexpr int lanes = sizeof(V) / sizeof(Scalar<V>);
  UNROLL for (int lane = 0; lane < lanes; ++lane) numbers[lane] = lane;
  return numbers;
}

// The first `count` lanes, at least 1, and never memory past them; the others load as 0.
template <Vector V>
HD V load_up_to(const Scalar<V>* from, i64 count) {
  using T = Scalar<V>;
  if (count >= kLanes<T>) return load<V>(from);
#if defined(__AVX512F__)
  return (V)_mm512_maskz_loadu_epi32((1u << count * sizeof(T) / 4) - 1, from);
#elif defined(__AVX2__)
  const auto wanted = lane_numbers<V>() < static_cast<T>(count);
  return (V)_mm256_maskload_ps(reinterpret_cast<const float*>(from), (__m256i)wanted);
#else
  V value{};
  UNROLL for (int lane = 0; lane < kLanes<T> - 1; ++lane) {
    if (lane < count) value[lane] = from[lane];
  }
  return value;
#endif
}

template <Vector V>
HD void store_up_to(Scalar<V>* to, V value, i64 count) {
  using T = Scalar<V>;
  if (count >= kLanes<T>) return store(to, value);
#if defined(__AVX512F__)
  _mm512_mask_storeu_epi32(to, (1u << count * sizeof(T) / 4) - 1, (__m512i)value);
#elif defined(__AVX2__)
  const auto wanted = lane_numbers<V>() < static_cast<T>(count);
  _mm256_maskstore_ps(reinterpret_cast<float*>(to), (__m256i)wanted, (__m256)value);
#else
  UNROLL for (int lane = 0; lane < kLanes<T> - 1; ++lane) {
    if (lane < count) to[lane] = value[lane];
  }
#endif
}

// Calls body(i, count) for each vector of `size` values; `count` is a constant for all but the
// last.
template <class T, class Body>
HD void for_vectors(i64 size, Body body) {
  i64 i = 0;
  for (; i + kLanes<T> <= size; i += kLanes<T>) body(i, kLanes<T>);
  if (i < size) body(i, size - i);
}

template <class V>
HD Scalar<V> sum_lanes(V x) {
  if constexpr (!Vector<V>) {
    return x;
  } else if constexpr (sizeof(V) == 2 * sizeof(Scalar<V>)) {
    return x[0] + x[1];
  } else {
    typename VectorOf<Scalar<V>, sizeof(V) / sizeof(Scalar<V>) / 2>::type halves[2];
    __builtin_memcpy(halves, &x, sizeof x);
    return sum_lanes(halves[0] + halves[1]);
  }
}

// table[places[lane]] in each lane.
template <Vector V, Vector Places>
HD V pick_lanes(V table, Places places) {
#ifdef __clang__
  V picked;
  UNROLL for (int lane = 0; lane < kLanes<Scalar<V>>; ++lane) picked[lane] = table[places[lane]];
  return picked;
#else
  return __builtin_shuffle(table, places);
#endif
}

// A vector whose lanes come four at a time, from from[places[0]], from[places[1]] and so on.
template <Vector V>
HD V load_packs(const float* from, const i32* places) {
  const auto pack = [=](int i) { return from + static_cast<u32>(places[i]); };
#if defined(__AVX512F__)
  __m512 packs = _mm512_castps128_ps512(_mm_loadu_ps(pack(0)));
  UNROLL for (int i = 1; i < 4; ++i) {
    packs = _mm512_mask_broadcast_f32x4(packs, 15 << 4 * i, _mm_loadu_ps(pack(i)));
  }
  return packs;
#elif defined(__AVX2__)
  return _mm256_loadu2_m128(pack(1), pack(0));
#else
  V packs;
  UNROLL for (int lane = 0; lane < kLanes<float>; ++lane) packs[lane] = pack(lane / 4)[lane % 4];
  return packs;
#endif
}

template <Vector Mask>
HD bool any(Mask mask) {
#if defined(__AVX512F__)
  return _mm512_test_epi32_mask((__m512i)mask, (__m512i)mask);
#elif defined(X86)
  return X86(movemask_epi8)((X86_TYPE(i))mask);
#else
  return sum_lanes(mask);  // a true lane is -1
#endif
}

template <Vector Real>
HD Real sqrt(Real x) {
#if defined(X86)
  if constexpr (sizeof(x[0]) == 4) {
    return X86(sqrt_ps)(x);
  } else {
    return X86(sqrt_pd)(x);
  }
#else
  UNROLL for (int lane = 0; lane < kLanes<Scalar<Real>>; ++lane) x[lane] = sqrt(x[lane]);
  return x;
#endif
}

// The compiler turns `a > b ? a : b` into a comparison and a blend more often than not.
#if defined(X86)
HD Simd<float> greater(Simd<float> a, Simd<float> b) { return X86(max_ps)(a, b); }
HD Simd<double> greater(Simd<double> a, Simd<double> b) { return X86(max_pd)(a, b); }
HD Simd<float> lesser(Simd<float> a, Simd<float> b) { return X86(min_ps)(a, b); }
HD Simd<double> lesser(Simd<double> a, Simd<double> b) { return X86(min_pd)(a, b); }
#endif

HD Simd<u64> multiply_low(Simd<u64> a, u32 b) {
#if defined(X86)
  return (Simd<u64>)X86(mul_epu32)((X86_TYPE(i))a, (X86_TYPE(i))splat<Simd<u64>>(b));
#elif defined(NEON)
  return vmull_n_u32(vmovn_u64(a), b);
#else
  return (a & 0xffffffff) * b;
#endif
}

}  // namespace hsiforge::BACKEND
