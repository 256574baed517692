// The register tile of a matrix product, shared by mixing and by the generator's layers.
#pragma once

#include "math/real.h"

namespace hsiforge::BACKEND {

constexpr int kTileRows = kRegisters / 4;
constexpr int kTileVectors = 3;  // leaves registers for one row of weights and one input

// sums[row][v] += x[row, k] * w[k, v] over k < depth, in order. V is a vector or one number.
template <class V, int Rows, int Vectors>
HD void accumulate_tile(V (&sums)[Rows][Vectors], const Scalar<V>* x, i64 x_row_stride,
                        i64 x_depth_stride, const Scalar<V>* w, i64 w_stride, i64 depth) {
  constexpr int lanes = sizeof(V) / sizeof(Scalar<V>);
  if (depth < 1) __builtin_unreachable();
  _Pragma("GCC unroll 2") for (i64 k = 0; k < depth; ++k, x += x_depth_stride, w += w_stride) {
    V weights[Vectors];
    UNROLL for (int v = 0; v < Vectors; ++v) weights[v] = load<V>(w + v * lanes);
    UNROLL for (int row = 0; row < Rows; ++row) {
      const V input = splat<V>(x[row * x_row_stride]);
      UNROLL for (int v = 0; v < Vectors; ++v) sums[row][v] += input * weights[v];
    }
  }
}

// Fetches what comes next a few cache lines at a time, while memory would otherwise stand idle.
class Ahead {
 public:
  template <class T>
  HD Ahead(const T* first, i64 count)
      : first_(reinterpret_cast<const char*>(first)), size_(count * sizeof(T)) {}

  HD void fetch(int lines) {
    for (; lines > 0 && done_ < size_; --lines, done_ += 64)
      __builtin_prefetch(first_ + done_, 0, 2);
  }

 private:
  const char* first_;
  i64 size_, done_ = 0;
};

// Calls body.operator()<Vectors>(first vector) to cover `count` vectors with wide tiles.
template <class Body>
HD void for_column_tiles(i64 count, Body body) {
  static_assert(kTileVectors == 3);
  i64 first = 0;
  // A tile one vector wide cannot hide the latency of its additions, so four go as two and two.
  for (; count - first >= 3 && count - first != 4; first += 3) body.template operator()<3>(first);
  for (; count - first >= 2; first += 2) body.template operator()<2>(first);
  if (first < count) body.template operator()<1>(first);
}

}  // namespace hsiforge::BACKEND
