// The candidates of a stretch of cells are listed first, with lanes along the cells, and then
// weighed in one loop with no branch to mispredict. A row of a window is one vector of looks.
#include "math/layout.h"

#include "cpu/parallel.h"

namespace hsiforge::BACKEND {
namespace {

using Looks = VectorOf<u32, 8>::type;
using Word = Simd<u32>;
constexpr int kWide = kLanes<u32>, kStretch = 64;
constexpr int kSpan = 2 * kReach + 1;
constexpr i64 kCellsTogether = 2048;

HD Looks load_looks(const i32* from) { return load<Looks>(reinterpret_cast<const u32*>(from)); }

// With 7 bits, the squares of two channels fit one half of a word.
HD Looks weighted_gap(Looks first, Looks second, Looks weights) {
#ifdef __AVX2__
  const __m256i gaps = _mm256_abs_epi8(_mm256_sub_epi8((__m256i)first, (__m256i)second));
  return (Looks)_mm256_madd_epi16(_mm256_maddubs_epi16(gaps, gaps), (__m256i)(weights * 0x10001));
#else
  using Halves = VectorOf<std::uint16_t, 16>::type;
  const Halves even = ((Halves)first & 255) - ((Halves)second & 255);
  const Halves odd = ((Halves)first >> 8) - ((Halves)second >> 8);
  const Looks pairs = (Looks)(even * even + odd * odd);
  return weights * ((pairs & 0xffff) + (pairs >> 16));
#endif
}

struct Listed {
  u32 code;
  std::uint16_t cell, candidate;
};

// Lists the candidates of those of `count` cells from (y, first) that have their turn.
int list_candidates(const RefineArgs& args, const Grid& old, i64 n, i64 y, i64 first, int count,
                    int pass, Listed* list) {
  // A copy with room to spare, so that whole vectors can be read.
  constexpr int kPitch = kStretch + 2;
  i32 around[3 * kPitch] = {};
  for (int i = 0; i < 3; ++i) {
    __builtin_memcpy(around + i * kPitch, old.places + (y + i - 1) * args.columns + first - 1,
                     (count + 2) * sizeof(i32));
  }
  alignas(64) u32 fresh[kStretch], words[3][kStretch];
  for (int at = 0; at < count; at += kWide) {
    Word near[9], drawn[4];
    UNROLL for (int k = 0; k < 9; ++k) near[k] =
        continued<Word>(around + kPitch + 1 + at, kPitch, k);
    store(fresh + at, fresh_candidates(args, near));
    if (!args.jumps) continue;
    draw_cell(args, n, y, lane_numbers<Word>() + static_cast<u32>(first + at), 1 + pass, drawn);
    UNROLL for (int i = 0; i < 3; ++i) store(words[i] + at, drawn[i]);
  }
  int listed = 0;
  for (int at = !has_turn(args, y, first, pass); at < count; at += 2) {
    const i32* cell = around + kPitch + 1 + at;
    const auto add = [&](int candidate, u32 code, u32 wanted) {
      list[listed] = {code, static_cast<std::uint16_t>(at), static_cast<std::uint16_t>(candidate)};
      listed += wanted;
    };
    add(kOwn, *cell, fresh[at] != 0);
    UNROLL for (int k = 0; k < 9; ++k) {
      if (k != kOwn) add(k, continued(cell, kPitch, k), fresh[at] >> k & 1);
    }
    if (args.jumps) add(kJump, jump_from(args, *cell, words[0][at]), 1);
    if (args.jumps && !args.parents)
      add(kAnywhere, any_start(args, n, words[1][at], words[2][at]), 1);
  }
  return listed;
}

void copy_row(const RefineArgs& args, const Grid& from, i64 y, const Grid& to, i64 row) {
  const i64 columns = args.columns;
  __builtin_memcpy(to.places + row * columns, from.places + y * columns, columns * sizeof(i32));
  __builtin_memcpy(to.looks + row * columns, from.looks + y * columns, columns * sizeof(i32));
}

void correct_row(const RefineArgs& args, i64 n, i64 row, int pass, const i64* pulls) {
  const Grid old(args, n, pass), next(args, n, pass + 1);
  const i64 columns = args.columns, y = twin_of(args, row, args.rows);
  copy_row(args, old, y, next, row);
  Looks across;
  UNROLL for (int i = 0; i < 8; ++i) across[i] = window_weight(i);
  for (i64 first = kRing; moves(args, y, first); first += kStretch) {
    const int count = lesser<i64>(kStretch, columns - kRing - first);
    Listed list[kStretch / 2 * kCandidates + 1];
    const int listed = list_candidates(args, old, n, y, first, count, pass, list);
    i32* chosen = next.places + row * columns + first;
    i64 least = kNoCost;
    u32 best = 0;
    for (int i = 0; i < listed; ++i) {
      const auto [code, cell, candidate] = list[i];
      const i32* own = old.looks + (y - kReach) * columns + first + cell - kReach;
      const i64 cost = cost_of(args, code, candidate, pulls, [&](const i32* other, i64 stride) {
        Looks sum{};
        UNROLL for (int j = 0; j < kSpan; ++j) {
          sum += weighted_gap(load_looks(own + j * columns), load_looks(other + j * stride),
                              across * window_weight(j));
        }
        return sum_lanes(sum);
      });
      const i64 better = -static_cast<i64>((candidate == kOwn) | (cost < least));
      least ^= (least ^ cost) & better, best ^= (best ^ code) & better;
      chosen[cell] = best;
    }
    for (int at = !has_turn(args, y, first, pass); at < count; at += 2)
      next.set(args, row * columns + first + at, chosen[at]);
  }
  for (int i = 0; !args.parents && i < 2 * kRing; ++i) {
    const i64 x = i < kRing ? i : columns - 2 * kRing + i;
    next.set(args, row * columns + x, next.places[row * columns + twin_of(args, x, columns)]);
  }
}

void tally_rows(const RefineArgs& args, i64 n, i64 begin, i64 end, int pass) {
  const i64 materials = args.atlas.materials;
  const Grid grid(args, n, pass);
  i64 sums[kMaxMaterials] = {};
  for (i64 y = begin; y < end; ++y) {
    for (i64 x = kRing; moves(args, y, x); ++x) {
      const i32* shares = shares_at(args.atlas, grid.places[y * args.columns + x]);
      for (int m = 0; m < materials; ++m) sums[m] += share_of(shares, m);
    }
  }
  for (int m = 0; m < materials; ++m) {
    __atomic_fetch_add(args.tallies + (pass * args.count + n) * materials + m, sums[m],
                       __ATOMIC_RELAXED);
  }
}

// Step 0 starts the rows, and step 1 + p is pass p.
void advance_rows(const RefineArgs& given, i64 n, i64 begin, i64 end, int step) {
  const RefineArgs args = given;  // which no store can then be taken to change
  if (step == 0) {
    const Grid grid(args, n, 0);
    for (i64 y = begin; y < end; ++y) {
      for (i64 x = 0; x < args.columns; ++x)
        grid.set(args, y * args.columns + x, first_place(args, n, y, x));
    }
  } else {
    i64 pulls[kMaxMaterials];
    for (int m = 0; args.wanted && m < args.atlas.materials; ++m)
      pulls[m] = pull_on(args, n, m, step - 1);
    const auto has_twin_here = [&](i64 y) {
      const i64 twin = twin_of(args, y, args.rows);
      return twin != y && twin >= begin && twin < end;
    };
    const Grid next(args, n, step);
    for (i64 y = begin; y < end; ++y) {
      if (!has_twin_here(y)) correct_row(args, n, y, step - 1, args.wanted ? pulls : nullptr);
    }
    for (i64 y = begin; y < end; ++y) {
      if (has_twin_here(y)) copy_row(args, next, twin_of(args, y, args.rows), next, y);
    }
  }
  if (args.wanted && step < args.passes) tally_rows(args, n, begin, end, step);
}

}  // namespace

void refine_layout(const RefineArgs& args, const Launch& launch) {
  const i64 rows = divide_up(kCellsTogether / 4, args.columns), pieces = divide_up(args.rows, rows);
  if (args.count >= 4 * launch.threads || args.rows * args.columns < kCellsTogether / 2) {
    parallel_for(launch.threads, args.count, [&](i64 n, int) {
      for (int step = 0; step <= args.passes; ++step) advance_rows(args, n, 0, args.rows, step);
    });
  } else {
    for (int step = 0; step <= args.passes; ++step) {
      parallel_for(launch.threads, args.count * pieces, [&](i64 item, int) {
        const i64 begin = item % pieces * rows;
        advance_rows(args, item / pieces, begin, lesser(begin + rows, args.rows), step);
      });
    }
  }
}

void paint_layout(const PaintArgs& given, const Launch& launch) {
  const i64 rows = divide_up(kCellsTogether, given.width);
  parallel_ranges(launch.threads, given.count * given.height, rows, [&](i64 begin, i64 end) {
    const PaintArgs args = given;
    for (i64 row = begin; row < end; ++row) {
      const i64 n = row / args.height, y = row % args.height;
      for (i64 x = 0; x < args.width; ++x) paint_pixel(args, n, y, x);
    }
  });
}

}  // namespace hsiforge::BACKEND
