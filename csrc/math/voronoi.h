// Voronoi regions around one site in each square of a grid. A pixel's nearest site is then at most
// two squares away, so the work per pixel does not grow with the map.
#pragma once

#include "math/real.h"

namespace hsiforge::BACKEND {

struct VoronoiArgs {
  const i64* sites;  // [count, squares down, squares across, 3]: row, column, material
  float* out;        // [count, height, width, materials]: one-hot
  i64 count, height, width, materials, square;
  const i64* squares;  // [count]: each scene's own, at least that; its sites then come first
  ARGUMENTS(sites, out, count, height, width, materials, square, maybe(squares))

  HD i32 square_of(i64 n) const {
    return squares ? clamp<i64>(squares[n], square, 1 << 15) : square;
  }
  HD const i64* sites_of(i64 n) const {
    return sites + n * divide_up(height, square) * divide_up(width, square) * 3;
  }
};

void voronoi(const VoronoiArgs& args, const Launch& launch);

// The material of the site nearest to pixels (y, x) of a scene, all in the square that holds (y,
// x0). Integer distances, and the first site of equals, give every backend the same map.
template <class Word>
HD Word nearest_material(const VoronoiArgs& args, const i64* sites, i32 square, i32 y, i32 x0,
                         Word x) {
  const i32 row = y / square, column = x0 / square;
  const i32 down = (static_cast<i32>(args.height) - 1) / square + 1;
  const i32 across = (static_cast<i32>(args.width) - 1) / square + 1;
  Word least = ~Word{}, material{};
  for (i32 r = greater(0, row - 2); r < lesser(down, row + 3); ++r) {
    for (i32 c = greater(0, column - 2); c < lesser(across, column + 3); ++c) {
      const i64* site = sites + (r * across + c) * 3;
      const u32 dy = static_cast<u32>(site[0]) - y;
      const Word dx = static_cast<u32>(site[1]) - x, distance = dx * dx + dy * dy;
      material = distance < least ? splat<Word>(site[2]) : material;
      least = lesser(distance, least);
    }
  }
  return material;
}

}  // namespace hsiforge::BACKEND
