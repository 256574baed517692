// Multiply-adds and nothing else, to measure the most that a processor can do.
#pragma once

#include "math/real.h"

namespace hsiforge::BACKEND {

// Enough independent chains to fill two pipes of any latency; the CPU's have 16 registers.
constexpr int kChains = 12;

template <class T>
struct FmaPeakArgs {
  T* values;  // [count], each replaced; count is a multiple of 16
  i64 count, steps;
  ARGUMENTS(values, count, steps)
};

template <class T>
void fma_peak(const FmaPeakArgs<T>& args, const Launch& launch);

// 2 * kChains * steps operations, which leave about kChains * x / (1 - x) for x in (0, 1).
template <class Real>
HD Real multiply_add_chains(Real x, i64 steps) {
  Real chains[kChains], total{};
  UNROLL for (int c = 0; c < kChains; ++c) chains[c] = splat<Real>(c);
  for (i64 step = 0; step < steps; ++step) {
    UNROLL for (int c = 0; c < kChains; ++c) chains[c] = chains[c] * x + x;
  }
  UNROLL for (int c = 0; c < kChains; ++c) total += chains[c];
  return total;
}

}  // namespace hsiforge::BACKEND
