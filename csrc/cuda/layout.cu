// A thread has two neighbouring cells, of which one has its turn in each pass. A small grid is one
// block's, which takes it through all the passes in one launch; a large one needs a launch for
// each.
#include "cuda/launch.h"
#include "math/layout.h"

namespace hsiforge::BACKEND {
namespace {

constexpr i64 kPairsOfOneBlock = 8 * kThreads;

DEVICE u32 corrected(const RefineArgs& args, const Grid& old, i64 n, i64 y, i64 x, int pass,
                     const i64* pulls) {
  y = twin_of(args, y, args.rows), x = twin_of(args, x, args.columns);
  if (!moves(args, y, x) || !has_turn(args, y, x, pass)) return old.places[y * args.columns + x];
  const i32* cell = old.places + y * args.columns + x;
  const i32* own = old.looks + (y - kReach) * args.columns + x - kReach;
  u32 near[9], words[4] = {};
  UNROLL for (int k = 0; k < 9; ++k) near[k] = continued(cell, args.columns, k);
  u32 others = fresh_candidates(args, near), best = near[kOwn];
  if (!others) return best;
  if (args.jumps) draw_cell<u32>(args, n, y, x, 1 + pass, words);
  i64 least = kNoCost;
  for (int k = kOwn;; k = lowest_bit(others), others &= others - 1) {
    const u32 code = k == kJump       ? jump_from(args, near[kOwn], words[0])
                     : k == kAnywhere ? any_start(args, n, words[1], words[2])
                                      : continued(cell, args.columns, k);
    const i64 cost = cost_of(args, code, k, pulls, [&](const i32* other, i64 stride) {
      u32 sum = 0;
      NO_UNROLL for (int i = 0; i <= 2 * kReach; ++i) {
        UNROLL for (int j = 0; j <= 2 * kReach; ++j) {
          sum += weighted_gap(own[i * args.columns + j], other[i * stride + j],
                              window_weight(i) * window_weight(j));
        }
      }
      return sum;
    });
    best = cost < least ? code : best, least = lesser(cost, least);
    if (!others) return best;
  }
}

// Step 0 starts the grid, and step 1 + p is pass p.
KERNEL refine_kernel(const __grid_constant__ RefineArgs args, i64 pieces, int first_step,
                     int last_step) {
  __shared__ i64 pulls[kMaxMaterials];
  __shared__ unsigned long long sums[kMaxMaterials];
  const int materials = args.atlas.materials, own = threadIdx.x;
  const i64 across = divide_up(args.columns, 2), pairs = args.rows * across;
  for (i64 item = blockIdx.x; item < args.count * pieces; item += gridDim.x) {
    const i64 n = item / pieces, piece = item - n * pieces;
    for (int step = first_step; step <= last_step; ++step) {
      const bool tallied = args.wanted && step < args.passes;
      if (own < materials && args.wanted) {
        sums[own] = 0;
        if (step > 0) pulls[own] = pull_on(args, n, own, step - 1);
      }
      __syncthreads();
      const Grid old(args, n, step + 1), next(args, n, step);
      for (i64 pair = piece * kThreads + own; pair < pairs; pair += pieces * kThreads) {
        const i64 y = pair / across, left = (pair - y * across) * 2;
        NO_UNROLL for (int waits = 0; waits < 2; ++waits) {
          const i64 x = left + (has_turn(args, y, left, step + 1) ? waits : 1 - waits),
                    cell = y * args.columns + x;
          if (x >= args.columns) continue;
          const u32 place =
              step == 0 ? first_place(args, n, y, x)
                        : corrected(args, old, n, y, x, step - 1, args.wanted ? pulls : nullptr);
          next.set(args, cell, place);
          if (!tallied || !moves(args, y, x)) continue;
          const i32* shares = shares_at(args.atlas, place);
          for (int m = 0; m < materials; ++m) {
            if (shares[m]) atomicAdd(sums + m, share_of(shares, m));
          }
        }
      }
      __syncthreads();
      if (tallied && own < materials) {
        i64* tally = args.tallies + (step * args.count + n) * materials + own;
        if (pieces == 1) {
          *tally = sums[own];
        } else {
          atomicAdd(reinterpret_cast<unsigned long long*>(tally), sums[own]);
        }
      }
    }
  }
}

KERNEL paint_kernel(const __grid_constant__ PaintArgs args, Teams teams) {
  for (i64 pixel = teams.first_row(); pixel < args.count * args.height * args.width;
       pixel += teams.row_step()) {
    const i64 row = pixel / args.width, n = row / args.height;
    paint_pixel(args, n, row - n * args.height, pixel - row * args.width);
  }
}

}  // namespace

void refine_layout(const RefineArgs& args, const Launch& launch) {
  const i64 pairs = args.rows * divide_up(args.columns, 2), pieces = divide_up(pairs, kThreads);
  if (pairs <= kPairsOfOneBlock)
    return launch_blocks(launch, args.count, refine_kernel, args, 1, 0, args.passes);
  for (int step = 0; step <= args.passes; ++step) {
    launch_blocks(launch, args.count * pieces, refine_kernel, args, pieces, step, step);
  }
}

void paint_layout(const PaintArgs& args, const Launch& launch) {
  const Teams teams(1);
  launch_blocks(launch, teams.blocks(args.count * args.height * args.width), paint_kernel, args,
                teams);
}

}  // namespace hsiforge::BACKEND
