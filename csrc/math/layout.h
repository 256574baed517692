// New abundance maps from an example, after Lefebvre and Hoppe's parallel texture synthesis (2005).
//
// Each cell of a grid holds a place in an atlas of turned views of the example. A level starts from
// the doubled places of the level above. In each pass, half of the cells then move to whichever
// candidate's surroundings in the atlas look most like their own in the grid. All of it is in
// integers, so every processor chooses alike.
#pragma once

#include "math/random.h"

namespace hsiforge::BACKEND {

constexpr int kReach = 3;  // a cell's surroundings are 7 × 7
constexpr int kRing = 4;   // cells around a grid that never move, and around each view's looks
constexpr int kJumps = 4;
constexpr int kAxisBits = 10;    // a place is (view, y, x), with this many bits for each axis
constexpr i64 kWhole = 1 << 15;  // a share or a pull of 1

// View 4 v + k is the stored view v after k quarter turns to the left.
struct Atlas {
  const i32* shares;  // [views / 4, side, side, materials]
  i64 views, side, materials;
  ARGUMENTS(shares, views, side, materials)
};

struct RefineArgs {
  Atlas atlas;
  const i32* looks;   // [views, side + 2 kRing, side + 2 kRing]: four channels of 7 bits
  const i32* costs;   // [views, side, side]: they even out how often the places are used
  const i32* jumps;   // [views, side, side, kJumps]: places that look alike; null for none
  const i32* starts;  // [groups, materials, start_count]: places, by their share of each material
  const float* choices;  // [count], in [0, 1): the group that a scene starts from
  const i32* parents;    // [count, parent_rows, parent_columns]; null at the top level
  const i64* scenes;     // [count]
  i32* grids;            // [2, 2, count, rows, columns]: places and looks, in turn old and new
  i64 count, rows, columns, parent_rows, parent_columns, groups, start_count;
  i64 top, left;  // of the grid within the doubled parents
  i64 level, passes;
  u64 seed;
  // Steering. A pull on each material makes the places that hold it cheaper, by `unit` for 1.
  const i64* wanted;  // [count, materials]: the shares to steer to; null for no steering
  i64* tallies;       // [passes, count, materials], zeros: gets the shares before each pass
  i64 unit;
  i64 past,
      present;  // in eighths: the pull for what was lacking in each pass, and more in this one
  ARGUMENTS(atlas, looks, costs, maybe(jumps), starts, maybe(choices), maybe(parents), scenes,
            grids, count, rows, columns, parent_rows, parent_columns, groups, start_count, top,
            left, level, passes, seed, maybe(wanted), maybe(tallies), unit, past, present)
};

struct PaintArgs {
  Atlas atlas;
  const i32* places;   // [count, rows, columns]
  const float* gains;  // [count, kept]: a factor on each of the first materials
  float* out;          // [count, height, width, kept]
  i64 count, rows, columns, height, width, kept;
  i64 top, left;  // of the maps within the grid; at least 1
  ARGUMENTS(atlas, places, gains, out, count, rows, columns, height, width, kept, top, left)
};

// The last places are in grids[0, 0].
void refine_layout(const RefineArgs& args, const Launch& launch);
void paint_layout(const PaintArgs& args, const Launch& launch);

struct Place {
  u32 view, y, x;

  HD explicit Place(u32 code)
      : view(code >> 2 * kAxisBits),
        y(code >> kAxisBits & ((1 << kAxisBits) - 1)),
        x(code & ((1 << kAxisBits) - 1)) {}

  HD bool lies_in(const Atlas& atlas) const {
    return (view < atlas.views) & (y < atlas.side) & (x < atlas.side);
  }
  HD i64 index(i64 side, int ring = 0) const {
    return (view * (side + 2 * ring) + y + ring) * (side + 2 * ring) + x + ring;
  }
  HD u32 doubled(int down, int across) const {
    return (view << kAxisBits | (2 * y + down)) << kAxisBits | (2 * x + across);
  }
};

// Place 0 stands in for one that a damaged table puts outside the atlas.
HD u32 within(const Atlas& atlas, u32 code) { return Place(code).lies_in(atlas) ? code : 0; }

HD const i32* shares_at(const Atlas& atlas, u32 code) {
  const Place place(code);
  const u32 last = atlas.side - 1;
  // Masks in place of choices, which a processor could not predict.
  const u32 quarter = -(place.view & 1), half = -(place.view >> 1 & 1), side = atlas.side;
  const u32 plain = place.y * side + place.x, turned = place.x * side + last - place.y;
  const u32 index = ((plain ^ ((plain ^ turned) & quarter)) ^ half) + (side * side & half);
  return atlas.shares + (place.view / 4 * atlas.side * atlas.side + index) * atlas.materials;
}

// Where a cell would be if it went on from its neighbour k, of the 3 × 3 in reading order.
template <class Word = u32>
HD Word continued(const i32* cell, i64 columns, int k) {
  const int down = k / 3 - 1, across = k % 3 - 1;
  const u32* theirs = reinterpret_cast<const u32*>(cell) + down * columns + across;
  const u32 step = down * (1 << kAxisBits) + across;
  if constexpr (Vector<Word>) {
    Word places;
    __builtin_memcpy(&places, theirs, sizeof places);
    return places - step;
  } else {
    return *theirs - step;
  }
}

// One scene's places and looks before a pass.
struct Grid {
  i32 *places, *looks;

  HD Grid(const RefineArgs& args, i64 n, int pass)
      : places(args.grids +
               ((pass + args.passes) % 2 * 2 * args.count + n) * args.rows * args.columns),
        looks(places + args.count * args.rows * args.columns) {}

  HD void set(const RefineArgs& args, i64 cell, u32 place) const {
    places[cell] = place, looks[cell] = args.looks[Place(place).index(args.atlas.side, kRing)];
  }
};

HD bool moves(const RefineArgs& args, i64 y, i64 x) {
  return y >= kRing && y < args.rows - kRing && x >= kRing && x < args.columns - kRing;
}

// The top level is a torus, so that no cell of it is nearer an edge than another: a cell of its
// ring does what its twin among the moving ones does.
HD i64 twin_of(const RefineArgs& args, i64 at, i64 size) {
  const u32 period = size - 2 * kRing;
  return args.parents ? at : kRing + static_cast<u32>(at - kRing + kRing * period) % period;
}

HD bool has_turn(const RefineArgs& args, i64 y, i64 x, int pass) {
  return (y + args.top + x + args.left + pass) % 2 == 0;
}

// Step 0 is the start, and step 1 + p is pass p.
template <class Word>
HD void draw_cell(const RefineArgs& args, i64 n, i64 y, Word x, int step, Word (&words)[4]) {
  const Word row = splat<Word>((y + args.top) << 10 | args.level << 6 | step);
  random_words({args.seed, args.scenes[n], Stage::kLayout}, x + static_cast<u32>(args.left), row,
               words);
}

HD i64 wanted_of(const RefineArgs& args, i64 n, int material) {
  return clamp<i64>(args.wanted[n * args.atlas.materials + material], 0, kWhole);
}

// A material is drawn by the wanted shares, and then one of its places.
HD u32 any_start(const RefineArgs& args, i64 n, u32 first, u32 second) {
  i64 material = 0, left = first % kWhole;
  for (; args.wanted && material + 1 < args.atlas.materials; ++material) {
    if ((left -= wanted_of(args, n, material)) < 0) break;
  }
  const float choice = args.choices ? args.choices[n] * args.groups : 0;
  const i64 group = lesser<float>(greater(choice, 0.0f), args.groups - 1);
  const i32* own = args.starts + (group * args.atlas.materials + material) * args.start_count;
  return own[multiply_low(u64{second}, args.start_count) >> 32];
}

HD u32 first_place(const RefineArgs& args, i64 n, i64 y, i64 x) {
  if (!args.parents) {
    u32 words[4];
    draw_cell<u32>(args, n, twin_of(args, y, args.rows), twin_of(args, x, args.columns), 0, words);
    return within(args.atlas, any_start(args, n, words[0], words[1]));
  }
  y += args.top, x += args.left;
  const Place parent(args.parents[(n * args.parent_rows + y / 2) * args.parent_columns + x / 2]);
  return within(args.atlas, parent.doubled(y % 2, x % 2));
}

// A material's pull in a pass, from all that it has lacked so far and from what it lacks now.
HD i64 pull_on(const RefineArgs& args, i64 n, int material, int pass) {
  const i64 at = n * args.atlas.materials + material;
  const i64 cells = (args.rows - 2 * kRing) * (args.columns - 2 * kRing);
  i64 pull = 0;
  for (int past = 0; past <= pass; ++past) {
    const i64 wanted = wanted_of(args, n, material);
    const i64 found = args.tallies[past * args.count * args.atlas.materials + at] / cells;
    const i64 lack = (wanted - found) * kWhole / (wanted + found + kWhole / 16);
    pull += lack * (args.past + (past == pass ? args.present : 0)) / 8;
  }
  return pull;
}

HD u32 share_of(const i32* shares, int material) {
  return static_cast<u32>(shares[material]) % (2 * kWhole);
}

HD constexpr u32 window_weight(int i) {
  return i == 0 || i == 6 ? 2 : i == 1 || i == 5 ? 3 : i < 7 ? 4 : 0;
}

// The weighted sum of squared differences between the channels of two looks.
HD u32 weighted_gap(u32 first, u32 second, u32 weight) {
#ifdef __CUDA_ARCH__
  const u32 gaps = __vabsdiffu4(first, second);
  return weight * __dp4a(gaps, gaps, 0u);
#else
  u32 sum = 0;
  for (int shift = 0; shift < 32; shift += 8) {
    const i32 gap =
        static_cast<i32>(first >> shift & 255) - static_cast<i32>(second >> shift & 255);
    sum += gap * gap;
  }
  return weight * sum;
#endif
}

// A cell's candidates are numbered: the 3 × 3 neighbours, then these. Of equals, its own place
// wins, and then the first.
enum Candidate { kOwn = 4, kJump = 9, kAnywhere, kCandidates };

// A bit for each candidate, other than the cell's own place, that is worth a look.
template <class Word>
HD Word fresh_candidates(const RefineArgs& args, const Word (&near)[9]) {
  const Word zero{};
  Word bits = zero + (!args.jumps ? 0u : args.parents ? 1u << kJump : 3u << kJump);
  UNROLL for (int k = 0; k < 9; ++k) {
    Word bit = near[k] != near[kOwn] ? zero + (1u << k) : zero;
    UNROLL for (int j = 0; j < k; ++j) bit = near[k] != near[j] ? bit : zero;
    bits |= bit;
  }
  return bits;
}

HD u32 jump_from(const RefineArgs& args, u32 place, u32 word) {
  return args.jumps[Place(place).index(args.atlas.side) * kJumps + word % kJumps];
}

constexpr i64 kNoCost = i64{1} << 62;

// `unlike(looks, stride)` compares the window that begins there with the cell's own.
template <class Unlike>
HD i64 cost_of(const RefineArgs& args, u32 code, int candidate, const i64* pulls, Unlike unlike) {
  const Atlas& atlas = args.atlas;
  const Place place(code);
  if (!place.lies_in(atlas)) return kNoCost;
  const i64 stride = atlas.side + 2 * kRing;
  const u32 gap =
      unlike(args.looks + place.index(atlas.side, kRing) - kReach * (stride + 1), stride);
  // A jump leaves a seam that the window does not yet show.
  i64 cost = i64{gap} + gap / 5 * (candidate >= kJump) + args.costs[place.index(atlas.side)];
  if (pulls) {
    const i32* shares = shares_at(atlas, code);
    i64 pull = 0;
    NO_UNROLL for (int m = 0; m < atlas.materials; ++m) pull += pulls[m] * share_of(shares, m);
    cost -= pull / kWhole * args.unit / kWhole;
  }
  return cost;
}

// A pixel's abundances. Where its neighbours came from elsewhere, what they would have it be is
// blended in, which hides the seam; but no material is added that its own place lacks.
HD void paint_pixel(const PaintArgs& args, i64 n, i64 y, i64 x) {
  const Atlas& atlas = args.atlas;
  const i32* cell = args.places + (n * args.rows + y + args.top) * args.columns + x + args.left;
  const u32 own = within(atlas, *cell);
  const i32 *centre = shares_at(atlas, own), *near[9];
  const float* gains = args.gains + n * args.kept;
  float* out = args.out + ((n * args.height + y) * args.width + x) * args.kept;
  bool seam = false;
  UNROLL for (int k = 0; k < 9; ++k) seam |= continued(cell, args.columns, k) != own;
  float total = 0;
  if (seam) {
    UNROLL for (int k = 0; k < 9; ++k) {
      const u32 code = continued(cell, args.columns, k);
      near[k] = shares_at(atlas, Place(code).lies_in(atlas) ? code : own);
    }
    for (int m = 0; m < args.kept; ++m) {
      u32 sum = 0;
      UNROLL for (int k = 0; k < 9; ++k) sum += (k == 4 ? 4 : 1 + k % 2) * share_of(near[k], m);
      total += out[m] = centre[m] ? gains[m] * sum : 0;
    }
  } else {
    for (int m = 0; m < args.kept; ++m) total += out[m] = gains[m] * share_of(centre, m);
  }
  // A place may hold only materials that were left out.
  if (!(total > 0)) {
    for (int m = 0; m < args.kept; ++m) total += out[m] = gains[m];
  }
  for (int m = 0; m < args.kept; ++m) out[m] /= total;
}

}  // namespace hsiforge::BACKEND
