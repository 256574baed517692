// One launch takes every step. A block holds a tile of cells, some materials of each, and takes a
// round of steps in shared memory. Each step spoils `radius` more cells at the tile's rim; the rest
// is written back, and a scene's next round begins when all its tiles have been.
//
// Blocks take tasks by ticket, round after round. A task waits only for earlier tickets, and those
// are in the hands of blocks that are running. So no block needs another to be resident, and the
// kernel ends on a device of any size.
#include "cuda/counter.h"
#include "math/automaton.h"

namespace hsiforge::BACKEND {
namespace {

constexpr int kTileThreads = 512, kCellsPerThread = 4, kBlocksPerSM = 2;
constexpr int kTileCells = kTileThreads * kCellsPerThread;
constexpr int kSide = 45;  // of the largest square tile
static_assert(kSide * kSide <= kTileCells && kSide > 2 * kMaxRadius);

// A wide rim halves the rounds, which pays while each tile has a multiprocessor to itself.
constexpr int kWideRim = 8, kNarrowRim = 4;
// A map that is one tile has no rim. On the way to a purity, its last round is taken twice.
constexpr int kSearchSteps = 64;

struct Tiling {
  int steps, rim;  // of a round
  int across, down, slices;
  bool aligned;  // every slice is whole and can move in one access

  HD i64 tiles() const { return i64{across} * down * slices; }
};

template <class T>
Tiling tiling_of(const AutomatonArgs<T>& args, int slices, int multiprocessors) {
  const int radius = args.window / 2;
  if (args.height * args.width <= kTileCells) {
    return {args.purity > 0 ? kSearchSteps : static_cast<int>(args.steps), 0, 1, 1, slices, false};
  }
  const auto with_rim = [&](int wanted) {
    const int steps = greater(1, wanted / radius), inner = kSide - 2 * steps * radius;
    const int across = divide_up(args.width, inner), down = divide_up(args.height, inner);
    return Tiling{steps, steps * radius, across, down, slices, false};
  };
  Tiling tiling = with_rim(kWideRim);
  const i64 room = multiprocessors / (args.count * slices);
  if (tiling.across * tiling.down > room) return with_rim(kNarrowRim);
  // Smaller tiles, as near to square as may be, until every multiprocessor has one.
  for (;;) {
    const bool wide = args.width * tiling.down > args.height * tiling.across;
    const int across = tiling.across + wide, down = tiling.down + !wide;
    if (across * down > room || across > args.width || down > args.height) return tiling;
    tiling.across = across, tiling.down = down;
  }
}

template <class T>
struct Task {
  const T* from;  // the tile's first cell, and null once all work is done
  T* to;
  i64 n, scene;
  Rule rule;  // for the tile as if it were the map: beyond a rim, nothing that is kept can reach
  T weight, purity;
  int first_step, last_step;
  int top, left, materials;                          // of the tile
  int kept_top, kept_left, kept_bottom, kept_right;  // within it
  bool on_trial, last;  // whether the scene may prove pure enough meanwhile, or ends with it
};

// Hands out the tasks. One thread of each block calls it.
template <class T>
struct Schedule {
  const AutomatonArgs<T>& args;
  const Tiling& tiling;

  DEVICE Counter* tickets() const { return reinterpret_cast<Counter*>(args.progress); }
  DEVICE Counter* finished_tiles() const { return tickets() + 1; }
  DEVICE Counter* finished_tasks(i64 n) const { return tickets() + 2 * n + 2; }
  DEVICE Counter* needed_steps(i64 n) const { return tickets() + 2 * n + 3; }

  DEVICE void take(Task<T>& task, int slice) const {
    const i64 tiles = tiling.tiles(), all = args.count * tiles;
    for (;;) {
      const i64 ticket = atomicAdd(tickets(), 1), round = ticket / all, n = ticket % all / tiles;
      wait_for(finished_tasks(n), round * tiles);
      if (assign(task, n, round)) return place(task, ticket % tiles, slice);
      announce(finished_tasks(n));
      if (read_now(finished_tiles()) == all) return void(task.from = nullptr);
    }
  }

  DEVICE void finish(const Task<T>& task, int needed_until) const {
    if (needed_until) atomicMax(needed_steps(task.n), needed_until - args.first_step);
    if (task.last) atomicAdd(finished_tiles(), 1);
    announce(finished_tasks(task.n));
  }

  // False if the scene has ended. One on its way to a purity takes each round on trial, and counts
  // the steps that began too pure. When that count falls short, it takes the round again to there.
  DEVICE bool assign(Task<T>& task, i64 n, i64 round) const {
    const Course<T> course = args.course_of(n);
    i64 steps = course.steps;
    task.on_trial = false;
    if (course.purity > 0) {
      const i64 needed = read_now(needed_steps(n));
      task.on_trial = needed >= round * tiling.steps;
      if (!task.on_trial) steps = needed, --round;
      if (needed < round * tiling.steps) return false;
    } else if (round > 0 && round * tiling.steps >= steps) {
      return false;
    }
    const i64 end = lesser(steps, (round + 1) * tiling.steps);
    const i64 size = args.height * args.width * args.materials;
    const auto state = [&](i64 after) { return args.spare + (after % 2 * args.count + n) * size; };
    task.last = !task.on_trial && end == steps;
    task.from = round ? state(round - 1) : args.initial + n * size;
    task.to = task.last ? args.out + n * size : state(round);
    task.first_step = args.first_step + round * tiling.steps;
    task.last_step = args.first_step + end;
    task.n = n, task.scene = args.scenes[n];
    task.rule = Rule(course, 0, 0, course.radius);
    task.weight = course.weight, task.purity = course.purity;
    return true;
  }

  DEVICE void place(Task<T>& task, u32 tile, int slice) const {
    const auto cut = [&](int part, int parts, int size, int& start, int& length, int& first,
                         int& end) {
      const int low = part * size / parts, high = (part + 1) * size / parts;
      start = greater(0, low - tiling.rim), length = lesser(size, high + tiling.rim) - start;
      first = low - start, end = high - start;
    };
    const int material = tile % tiling.slices * slice, square = tile / tiling.slices;
    cut(square / tiling.across, tiling.down, args.height, task.top, task.rule.height, task.kept_top,
        task.kept_bottom);
    cut(square % tiling.across, tiling.across, args.width, task.left, task.rule.width,
        task.kept_left, task.kept_right);
    const i64 first = (task.top * args.width + task.left) * args.materials + material;
    task.from += first, task.to += first, task.materials = args.materials - material;
  }
};

template <class T, int N>
__global__ __launch_bounds__(kTileThreads, kBlocksPerSM) void automaton_kernel(
    const __grid_constant__ AutomatonArgs<T> args, const __grid_constant__ Tiling tiling) {
  constexpr u32 kMixes = 1 << 15;
  __shared__ Pack<T, N> cells[kTileCells];
  __shared__ Task<T> task;
  const Schedule<T> schedule{args, tiling};
  for (;;) {
    if (threadIdx.x == 0) schedule.take(task, N);
    __syncthreads();
    if (!task.from) return;

    const int size = task.rule.height * task.rule.width;
    u32 places[kCellsPerThread] = {}, kept = 0;  // row << 16 | column, and a bit for each cell
    // Calls body(i, index, y, x) for this thread's cells.
    const auto for_cells = [&](auto body) {
      UNROLL for (int i = 0; i < kCellsPerThread; ++i) {
        const int index = i * kTileThreads + threadIdx.x;
        if (index < size) body(i, index, places[i] >> 16, places[i] & 0xffff);
      }
    };
    const auto offset = [&](int y, int x) { return (y * args.width + x) * args.materials; };

    Pack<T, N> values[kCellsPerThread] = {};
    for_cells([&](int i, int index, int y, int x) {
      y = index / task.rule.width, x = index - y * task.rule.width;
      places[i] = y << 16 | x;
      kept |=
          (y >= task.kept_top && y < task.kept_bottom && x >= task.kept_left && x < task.kept_right)
          << i;
      const T* from = task.from + offset(y, x);
      if (tiling.aligned) return void(values[i] = load_pack<N>(from));
      UNROLL for (int m = 0; m < N; ++m) values[i][m] = m < task.materials ? from[m] : 0;
    });

    // 16 bits for each step of a draw, the next one lowest: the cell to take from, and kMixes.
    u64 parents[kCellsPerThread] = {};
    int needed_until = 0;
    for (int step = task.first_step; step < task.last_step; ++step) {
      if (step % kStepsPerDraw == 0 || step == task.first_step) {
        for_cells([&](int i, int index, int y, int x) {
          const Rule& rule = task.rule;
          const auto locate = [&](int row, int column) { return row * rule.width + column; };
          const u32 cell[] = {
              static_cast<u32>((task.top + y) * static_cast<int>(args.width) + task.left + x)};
          u32 drawn[1][kStepsPerDraw];
          draw_steps(args, task.scene, step, cell, drawn);
          const auto& words = drawn[0];
          parents[i] = 0;
          UNROLL for (int s = 0; s < kStepsPerDraw; ++s) {
            const int neighbour = neighbour_at(rule, choose_place(rule, words[s]), y, x, locate);
            const u32 parent = moves(rule, words[s]) ? neighbour : index;
            parents[i] |= u64{mixes(rule, words[s]) ? parent | kMixes : parent} << 16 * s;
          }
          parents[i] >>= step % kStepsPerDraw * 16;
        });
      }
      bool too_pure = false;
      for_cells([&](int i, int index, int, int) {
        cells[index] = values[i];
        if (!task.on_trial || !(kept >> i & 1)) return;
        UNROLL for (int m = 0; m < N; ++m) too_pure |= values[i][m] > task.purity;
      });
      if (!task.on_trial) {
        __syncthreads();
      } else if (__syncthreads_or(too_pure)) {
        needed_until = step + 1;
      }
      with_mixing(task.weight, [&](auto mix) {
        for_cells([&](int i, int, int, int) {
          const Pack<T, N> other = cells[parents[i] & (kMixes - 1)];
          UNROLL for (int m = 0; m < N; ++m) {
            values[i][m] = parents[i] & kMixes ? mix(values[i][m], other[m]) : other[m];
          }
          parents[i] >>= 16;
        });
      });
      __syncthreads();
    }

    for_cells([&](int i, int, int y, int x) {
      if (!(kept >> i & 1)) return;
      T* to = task.to + offset(y, x);
      if (tiling.aligned) return store_pack(to, values[i]);
      UNROLL for (int m = 0; m < N; ++m) {
        if (m < task.materials) to[m] = values[i][m];
      }
    });
    __syncthreads();
    if (threadIdx.x == 0) schedule.finish(task, needed_until);
  }
}

template <class T, int N>
void launch_slices_of(const AutomatonArgs<T>& args, const Launch& launch, int multiprocessors) {
  Tiling tiling = tiling_of(args, divide_up(args.materials, N), multiprocessors);
  tiling.aligned = row_alignment<T>(args.materials, args.initial, args.out, args.spare) >=
                   N * static_cast<int>(sizeof(T));
  const i64 blocks = lesser<i64>(args.count * tiling.tiles(), kBlocksPerSM * multiprocessors);
  launch_blocks_with<kTileThreads>(launch, blocks, 0, automaton_kernel<T, N>, args, tiling);
}

}  // namespace

template <class T>
void automaton(const AutomatonArgs<T>& args, const Launch& launch) {
  constexpr int kSlice = 16 / sizeof(T), kThinSlice = kSlice / 2;
  const int multiprocessors = count_multiprocessors();
  // Small maps are not cut, so where they are few, thinner slices give more multiprocessors work.
  const bool few = args.height * args.width <= kTileCells &&
                   args.count * divide_up(args.materials, kThinSlice) <= multiprocessors;
  if (few || args.materials <= kThinSlice) {
    launch_slices_of<T, kThinSlice>(args, launch, multiprocessors);
  } else {
    launch_slices_of<T, kSlice>(args, launch, multiprocessors);
  }
}

INSTANTIATE(automaton, AutomatonArgs);

}  // namespace hsiforge::BACKEND
