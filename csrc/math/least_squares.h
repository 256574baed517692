// Exact non-negative least squares, with or without a sum of 1: minimises a'Ga / 2 - q'a.
//
// It starts from all materials and drops those that come out negative until none does, which is
// usually the answer or close to it. From there it is Lawson and Hanson's active set method. Each
// lane of a vector is a pixel with its own set; every step factorises afresh, so no error builds
// up.
#pragma once

#include "math/real.h"

namespace hsiforge::BACKEND {

struct LeastSquaresArgs {
  const double* products;  // [pixels, materials]
  const double* offset;    // [materials]: q is the products less this; null for 0
  const double* gram;      // G [materials, materials], with no entry much above 1
  double* out;             // [pixels, materials]
  i64 pixels, materials, sum_to_one;
  ARGUMENTS(products, maybe(offset), gram, out, pixels, materials, sum_to_one)

  HD double offset_of(int material) const { return offset ? offset[material] : 0; }
};

void least_squares(const LeastSquaresArgs& args, const Launch& launch);

// A number of materials that is known when compiling, so that loops unroll into registers.
template <int Count>
struct Exactly {
  static constexpr int kRoom = Count;
  std::integral_constant<int, Count> materials;
};

template <int Room>
struct UpTo {
  static constexpr int kRoom = Room;
  int materials;
};

// Calls body(size) with one of those two.
template <class Body>
void with_materials(int materials, Body body) {
  if (materials == 3) return body(Exactly<3>{});
  if (materials == 4) return body(Exactly<4>{});
  if (materials == 5) return body(Exactly<5>{});
  if (materials == 6) return body(Exactly<6>{});
#ifndef HSIFORGE_VECTOR_BYTES
  // A GPU sets a kernel's stack aside for every thread that it could run, 270,000 on an H100.
  if (materials <= 8) return body(UpTo<8>{materials});
  if (materials <= 12) return body(UpTo<12>{materials});
  if (materials <= 20) return body(UpTo<20>{materials});
#endif
  body(UpTo<kMaxMaterials>{materials});
}

// The problem of pixels that have the same endmembers.
template <class Size>
struct SharedEndmembers : Size {
  const double* gram;
  bool sum_to_one;

  HD double gram_at(int row, int column) const { return gram[row * this->materials + column]; }
};

// A material that lies this close to the span of the others, squared, adds nothing to them.
constexpr double kDependent = 1e-14;

// The minimum z over the materials with free[m] != 0, whatever its signs, by an LDL' factorisation.
// Gives the multiplier of the sum. A Problem is a size with `sum_to_one` and `gram_at`, whose
// entries may differ from lane to lane.
template <class Problem, class Real>
HD Real minimise_over(const Problem& args, const Real* q, const Real* free, Real* z) {
  // Those that some lane uses; or all, if that lets the loops unroll into registers.
  constexpr bool fixed = !std::is_integral_v<decltype(args.materials)>;
  constexpr int room = Problem::kRoom;
  int rows[room], used = 0;
  for (int m = 0; m < args.materials; ++m) {
    z[m] = Real{};
    if (fixed || any(free[m] != 0)) rows[used++] = m;
  }
  const int n = fixed ? int(args.materials) : used;
  Real matrix[room * (room + 1) / 2];  // the upper triangle, row by row
  Real u[room], v[room], inverse[room];
  for (int i = 0, at = 0; i < n; ++i) {
    for (int j = i; j < n; ++j) matrix[at++] = args.gram_at(rows[i], rows[j]) - Real{};
    u[i] = q[rows[i]], v[i] = splat<Real>(1);
  }
  Real vu{}, vv{};
  Real* row = matrix;
  for (int k = 0; k < n; row += n - k, ++k) {
    // A zero here leaves the material out of everything after.
    inverse[k] = (free[rows[k]] != 0) & (row[0] > kDependent) ? 1 / row[0] : Real{};
    Real* later = row + n - k;
    for (int i = 1; i < n - k; ++i) {
      const Real factor = row[i] * inverse[k];
      for (int j = i; j < n - k; ++j) *later++ -= factor * row[j];
      u[k + i] -= factor * u[k], v[k + i] -= factor * v[k];
    }
    const Real weight = v[k] * inverse[k];
    vu += weight * u[k], vv += weight * v[k];
  }
  const Real multiplier = args.sum_to_one ? (1 - vu) / vv : Real{};
  for (int k = n - 1; k >= 0; --k) {
    row -= n - k;
    Real sum = u[k] + multiplier * v[k];
    for (int j = n - k - 1; j > 0; --j) sum -= row[j] * u[k + j];
    z[rows[k]] = u[k] = sum * inverse[k];
  }
  return multiplier;
}

// Gives NaN where q is not finite, or in the unseen case that the steps run out.
template <class Problem, class Real>
HD void solve_least_squares(const Problem& args, const Real* q, Real* a) {
  const int materials = args.materials;
  const Real zero{}, one = splat<Real>(1), none = -one;
  Real free[Problem::kRoom], z[Problem::kRoom], size = splat<Real>(args.sum_to_one);
  for (int m = 0; m < materials; ++m) free[m] = one, a[m] = zero, size += fabs(q[m]);
  const Real tolerance = size * 1e-15;
  const auto finite = size < INFINITY;
  auto working = finite, dropping = finite;
  Real newest = none;
  for (int step = 0; step < 20 * materials + 20 && any(working); ++step) {
    const Real multiplier = minimise_over(args, q, free, z);
    // How far a can move towards z, and which material stops it.
    Real reach = 2 * one, blocker = none;
    for (int m = 0; m < materials; ++m) {
      const auto blocks = (free[m] != 0) & (z[m] <= 0);
      if (!any(blocks)) continue;
      const Real part = a[m] > 0 ? a[m] / (a[m] - z[m]) : zero;
      blocker = blocks & (part < reach) ? splat<Real>(m) : blocker;
      reach = blocks & (part < reach) ? part : reach;
    }
    // A material that is thrown out as soon as it came in was let in by rounding alone.
    working &= (blocker < 0) | (blocker != newest);
    const auto feasible = working & (blocker < 0), blocked = working & (blocker >= 0);
    for (int m = 0; m < materials; ++m) {
      const auto leaves = blocked & ((dropping & (z[m] <= 0)) | (blocker == m));
      const Real moved = dropping ? zero : greater(a[m] + reach * (z[m] - a[m]), zero);
      a[m] = feasible ? z[m] : leaves ? zero : blocked ? moved : a[m];
      free[m] = leaves ? zero : free[m];
    }
    dropping &= blocked;
    newest = none;
    if (!any(feasible)) continue;
    // The absent material whose entry would help most.
    Real best = tolerance;
    for (int m = 0; m < materials; ++m) {
      const auto absent = feasible & (free[m] == 0);
      if (!any(absent)) continue;
      Real gain = q[m] + multiplier;
      for (int j = 0; j < materials; ++j) gain -= args.gram_at(m, j) * a[j];
      newest = absent & (gain > best) ? splat<Real>(m) : newest;
      best = absent & (gain > best) ? gain : best;
    }
    for (int m = 0; m < materials; ++m) free[m] = newest == m ? one : free[m];
    working = blocked | (newest >= 0);
  }
  for (int m = 0; m < materials; ++m) a[m] = finite & (working == 0) ? a[m] : splat<Real>(NAN);
}

// The same from a good guess `free` at the materials that are not 0, which it changes. Each round
// moves all that are on the wrong side; that can go round in a circle, so only a few are tried.
template <class Problem, class Real>
HD void solve_from_guess(const Problem& args, const Real* q, Real* free, Real* a) {
  const Real zero{}, one = splat<Real>(1);
  for (int round = 0; round < 6; ++round) {
    const Real multiplier = minimise_over(args, q, free, a);
    Real moves{};
    for (int m = 0; m < args.materials; ++m) {
      Real gain = q[m] + multiplier;
      for (int j = 0; j < args.materials; ++j) gain -= args.gram_at(m, j) * a[j];
      const auto wrong = (free[m] != 0 ? -a[m] : gain - kDependent) > 0;
      free[m] = wrong ? (free[m] != 0 ? zero : one) : free[m];
      moves = wrong ? one : moves;
    }
    if (!any(moves != 0)) return;
  }
  solve_least_squares(args, q, a);
}

}  // namespace hsiforge::BACKEND
