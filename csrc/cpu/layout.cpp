// A row of a window is one vector of looks, the last lane with no weight.
#include "math/layout.h"

#include "cpu/parallel.h"

namespace hsiforge::BACKEND {
namespace {

using Looks = VectorOf<u32, 8>::type;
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

void correct_row(const RefineArgs& args, i64 n, i64 y, int pass, const i64* pulls) {
  const Grid old(args, n, pass), next(args, n, pass + 1);
  const i64 columns = args.columns;
  __builtin_memcpy(next.places + y * columns, old.places + y * columns, columns * sizeof(i32));
  __builtin_memcpy(next.looks + y * columns, old.looks + y * columns, columns * sizeof(i32));
  Looks across;
  UNROLL for (int i = 0; i < 8; ++i) across[i] = window_weight(i);
  const i64 row = y, edge = args.parents ? kRing : 0;
  y = twin_of(args, row, args.rows);
  if (!moves(args, y, kRing)) return;
  for (i64 column = edge; column < columns - edge; ++column) {
    const i64 x = twin_of(args, column, columns);
    if (!has_turn(args, y, x, pass)) continue;
    const i32* own = old.looks + (y - kReach) * columns + x - kReach;
    const u32 place =
        best_place(args, old, n, y, x, pass, pulls, [&](const i32* other, i64 stride) {
          Looks sum{};
          UNROLL for (int i = 0; i < kSpan; ++i) {
            sum += weighted_gap(load_looks(own + i * columns), load_looks(other + i * stride),
                                across * window_weight(i));
          }
          return sum_lanes(sum);
        });
    next.set(args, row * columns + column, place);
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
    for (i64 y = begin; y < end; ++y)
      correct_row(args, n, y, step - 1, args.wanted ? pulls : nullptr);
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
