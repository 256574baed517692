// Voronoi regions around one site in each square of a grid. A pixel's nearest site is then at most
// two squares away, so the work per pixel does not grow with the map.
#pragma once

#include "math/real.h"

namespace hsiforge::BACKEND {

struct Squares {
  i64 count, height, width, square;
  const i64* squares;  // [count]: each scene's own, at least that; its sites then come first
  ARGUMENTS(count, height, width, square, maybe(squares))

  HD i32 square_of(i64 n) const {
    return squares ? clamp<i64>(squares[n], square, 1 << 15) : square;
  }
  HD i64 most_sites() const { return divide_up(height, square) * divide_up(width, square); }
};

struct SitesArgs {
  const float* draws;  // [count, 3 * most sites], uniform
  i64* sites;          // [count, most sites, 3]: row, column, and a key by which to shuffle them
  Squares grid;
  ARGUMENTS(draws, sites, grid)
};

void voronoi_sites(const SitesArgs& args, const Launch& launch);

// A scene's first draws give its sites' rows, the next their columns, and the next their keys.
// Sites that it lacks sort last.
HD void place_site(const SitesArgs& args, i64 n, i32 k) {
  constexpr i64 kKeys = 1 << 24;  // as many as a draw has values
  const i32 square = args.grid.square_of(n), height = args.grid.height, width = args.grid.width;
  const i32 across = (width - 1) / square + 1, sites = ((height - 1) / square + 1) * across;
  const float* draws = args.draws + n * args.grid.most_sites() * 3 + k;
  i64* site = args.sites + (n * args.grid.most_sites() + k) * 3;
  if (k >= sites) return void((site[0] = site[1] = 0, site[2] = kKeys));
  const auto below = [&](i64 run, i64 bound) {
    return static_cast<i64>(greater(lesser<double>(draws[run * sites], 1), 0.0) * bound);
  };
  const i32 top = k / across * square, left = k % across * square;
  site[0] = top + below(0, lesser(square, height - top));
  site[1] = left + below(1, lesser(square, width - left));
  site[2] = below(2, kKeys);
}

struct VoronoiArgs {
  const i64* sites;  // [count, squares down, squares across, 3]: row, column, material
  float* out;        // [count, height, width, materials]: one-hot
  i64 materials;
  Squares grid;
  ARGUMENTS(sites, out, materials, grid)

  HD const i64* sites_of(i64 n) const { return sites + n * grid.most_sites() * 3; }
};

void voronoi(const VoronoiArgs& args, const Launch& launch);

// The material of the site nearest to pixels (y, x) of a scene, all in the square that holds (y,
// x0). Integer distances, and the first site of equals, give every backend the same map.
template <class Word>
HD Word nearest_material(const VoronoiArgs& args, const i64* sites, i32 square, i32 y, i32 x0,
                         Word x) {
  const i32 row = y / square, column = x0 / square;
  const i32 down = (static_cast<i32>(args.grid.height) - 1) / square + 1;
  const i32 across = (static_cast<i32>(args.grid.width) - 1) / square + 1;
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
