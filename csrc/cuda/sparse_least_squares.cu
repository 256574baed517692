// A warp for each pixel, so that a row of the Gram matrix is read in one piece.
#include "cuda/launch.h"
#include "math/sparse_least_squares.h"

namespace hsiforge::BACKEND {
namespace {

// The formulas are for the host too, which nvcc must not see calling a warp's functions.
#if defined(__CUDACC__) && !defined(__CUDA_ARCH__)
#define ON_DEVICE(...)
#else
#define ON_DEVICE(...) __VA_ARGS__
#endif

struct WarpTeam {
  using Real = double;
  static constexpr int kWidth = kWarp;
  int lane;

  HD double load(const double* from) const { return from[lane]; }
  HD void store(double* to, double value) const { to[lane] = value; }
  HD void set(double* to, double value) const {
    if (lane == 0) *to = value;
  }
  HD double numbers() const { return lane; }
  HD double sum(double value) const {
    ON_DEVICE(value = sum_over_threads(value, kWarp));
    return value;
  }
  HD double most(double value) const {
    for (int offset = kWarp / 2; offset > 0; offset /= 2) {
      ON_DEVICE(value = fmax(value, __shfl_xor_sync(~0u, value, offset)));
    }
    return value;
  }
  HD void wait() const { ON_DEVICE(__syncwarp()); }
  template <class Body>
  HD void each(i64 count, Body body) const {
    wait();
    for (i64 i = lane; i < count; i += kWarp) body(i);
    wait();
  }
};

KERNEL sparse_least_squares_kernel(const __grid_constant__ SparseLeastSquaresArgs args,
                                   Teams teams) {
  for (i64 worker = teams.first_row(); worker < args.workers; worker += teams.row_step()) {
    ActiveSet<WarpTeam> set(args, WarpTeam{teams.member()}, worker);
    for (i64 pixel = worker; pixel < args.pixels; pixel += args.workers) set.solve(pixel);
  }
}

}  // namespace

void sparse_least_squares(const SparseLeastSquaresArgs& args, const Launch& launch) {
  const Teams teams(kWarp);
  launch_blocks(launch, teams.blocks(args.workers), sparse_least_squares_kernel, args, teams);
}

}  // namespace hsiforge::BACKEND
