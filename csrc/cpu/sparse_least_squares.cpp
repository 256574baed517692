#include "math/sparse_least_squares.h"

#include "cpu/parallel.h"

namespace hsiforge::BACKEND {
namespace {

struct VectorTeam {
  using Real = Simd<double>;
  static constexpr int kWidth = kLanes<double>;

  HD Real load(const double* from) const { return BACKEND::load<Real>(from); }
  HD void store(double* to, Real value) const { BACKEND::store(to, value); }
  HD void set(double* to, double value) const { *to = value; }
  HD Real numbers() const { return lane_numbers<Real>(); }
  HD double sum(Real value) const { return sum_lanes(value); }
  HD double most(Real value) const {
    double found = value[0];
    UNROLL for (int lane = 1; lane < kWidth; ++lane) found = greater<double>(value[lane], found);
    return found;
  }
  HD void wait() const {}
  template <class Body>
  HD void each(i64 count, Body body) const {
    for (i64 i = 0; i < count; ++i) body(i);
  }
};

}  // namespace

void sparse_least_squares(const SparseLeastSquaresArgs& given, const Launch& launch) {
  const int threads = lesser<i64>(launch.threads, given.workers);
  parallel_for(threads, given.pixels, [&](i64 pixel, int thread) {
    const SparseLeastSquaresArgs args = given;
    ActiveSet(args, VectorTeam{}, thread).solve(pixel);
  });
}

}  // namespace hsiforge::BACKEND
