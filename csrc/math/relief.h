// Synthetic ground, in units of the distance between pixels: rough with cliffs and craters, or one
// spherical bowl.
#pragma once

#include "math/draw.h"

namespace hsiforge::BACKEND {

constexpr int kMostFeatures = 1000;

struct ReliefArgs {
  const float* fields;    // [count, 2, rows, width]: ground of unit slope, and how cliffs bend
  const float* settings;  // [kinds, 3]: the slope's tangent, and how many craters and cliffs
  const i64* scenes;      // [count]
  float* out;             // [count, height, width]
  i64 count, kinds;       // one kind for all scenes, or one for each
  i64 rows, height, width;
  u64 seed;
  i64 crater_stage, cliff_stage;
  ARGUMENTS(fields, settings, scenes, out, count, kinds, rows, height, width, seed, crater_stage,
            cliff_stage)
};

struct BowlArgs {
  const double* shapes;  // [count, 2]: the diameter over the shorter side, and the depth over that
  float* out;            // [count, height, width]
  i64 count, height, width;
  ARGUMENTS(shapes, out, count, height, width)
};

void relief(const ReliefArgs& args, const Launch& launch);
void bowl(const BowlArgs& args, const Launch& launch);

struct Cliff {
  float down, right, offset, drop;

  // At a place counted from the middle of the map.
  template <class Real>
  HD Real height(float y, Real x, Real bend) const {
    const Real across = y * down + x * right + bend * 0.7f + offset, fall = exp(-fabs(across));
    const Real step = (1 - fall) / (1 + fall);  // the tanh of half the distance
    return drop * (across < 0 ? -step : step);
  }
};

struct Crater {
  static constexpr float kReach = 2;  // radii
  float row, column, radius, depth;

  // A parabolic bowl, and a raised rim that falls away by kReach.
  template <class Real>
  HD Real height(float y, Real x) const {
    constexpr float kRim = 0.2;  // of the depth
    const float inverse = 1 / radius, down = (y - row) * inverse;
    const Real right = (x - column) * inverse, squared = down * down + right * right;
    const Real rim = clamp(kReach * kReach - squared, Real{}, splat<Real>(3));
    return depth * (lesser(squared - 1, Real{}) + (rim * rim) * (rim * rim) * (kRim / 81));
  }
};

// One scene's.
struct Relief {
  const ReliefArgs& args;
  i64 scene;
  float tangent;
  int craters, cliffs;

  HD Relief(const ReliefArgs& args, i64 n) : args(args), scene(args.scenes[n]) {
    const float* own = args.settings + (args.kinds > 1 ? 3 * n : 0);
    const auto counted = [](float given) {
      return given > 0 ? lesser<float>(given, kMostFeatures) : 0;
    };
    tangent = own[0], craters = counted(own[1]), cliffs = counted(own[2]);
  }

  HD float drawn(i64 stage, int feature, int part) const {
    return uniform_at({args.seed, scene, static_cast<Stage>(stage)}, 3 * feature + part);
  }

  HD Cliff cliff(int i) const {
    const auto part = [&](int which) { return drawn(args.cliff_stage, i, which); };
    const float bearing = part(0) * static_cast<float>(2 * std::numbers::pi);
    const auto [sin, cos] = sincos_pi(bearing * std::numbers::inv_pi);
    const double side = lesser(args.height, args.width);
    return {float(cos), float(sin), (part(1) - 0.5f) * float(0.6 * side),
            (part(2) + 0.5f) * float(0.012 * side)};
  }

  // Twice as wide is a quarter as common, as on cratered surfaces.
  HD Crater crater(int i) const {
    constexpr double kLeast = 0.03, kMost = 0.22;  // radii, of the shorter side
    constexpr float kDepth = 0.12;                 // of the diameter
    constexpr double kFirst = 1 / (kLeast * kLeast), kLast = 1 / (kMost * kMost);
    const auto part = [&](int which) { return drawn(args.crater_stage, i, which); };
    // Near the largest radius this difference magnifies rounding, so the product is rounded first
    // on every processor.
    const float fall = static_cast<float>(double{part(2)} * float(kFirst - kLast));
    const float radius =
        lesser(args.height, args.width) / sqrt(float(double{float(kFirst)} - fall));
    return {part(0) * args.height, part(1) * args.width, radius, 2 * kDepth * radius};
  }
};

struct Bowl {
  double middle_y, middle_x, radius, deepest, sphere;

  HD Bowl(const BowlArgs& args, i64 n)
      : middle_y((args.height - 1) / 2.0),
        middle_x((args.width - 1) / 2.0),
        radius(args.shapes[2 * n] * lesser(args.height, args.width) / 2),
        deepest(2 * radius * args.shapes[2 * n + 1]),
        sphere((radius * radius + deepest * deepest) / (2 * deepest)) {}

  template <class Real>
  HD Real height(double y, Real x) const {
    const Real squared = (y - middle_y) * (y - middle_y) + (x - middle_x) * (x - middle_x);
    const Real inside = sphere - deepest - sqrt(greater(sphere * sphere - squared, Real{}));
    return squared < radius * radius ? inside : Real{};
  }
};

}  // namespace hsiforge::BACKEND
