// A block holds a square of cells, 16 bytes of each, in shared memory and takes up to four steps
// there. Each step spoils `radius` more cells at the square's rim; the rest is written back.
#include "cuda/launch.h"
#include "math/automaton.h"

namespace hsiforge::BACKEND {
namespace {

constexpr int kSide = 48;
constexpr int kCellsPerThread = kSide * kSide / kThreads;
constexpr int kUsualRim = 8;  // a wider one wastes more than another launch costs
static_assert(kSide * kSide % kThreads == 0 && kSide > 2 * kMaxRadius);

template <class T>
constexpr int kSlice = 16 / sizeof(T);  // materials that a block takes

template <class T>
struct Pass {
  const T* from;
  T* to;
  i64 step;
  int steps, rim, across, down, slices;
  bool aligned;  // every slice is whole and can move in one access
};

template <class T>
KERNEL automaton_kernel(AutomatonArgs<T> args, Pass<T> pass, i64 squares) {
  constexpr int N = kSlice<T>;
  __shared__ Pack<T, N> cells[kSide * kSide];
  const int inner = kSide - 2 * pass.rim;
  for (i64 square = blockIdx.x; square < squares; square += gridDim.x) {
    const i64 place = square / pass.slices, band = place / pass.across, n = band / pass.down;
    const AutomatonArgs<T> own = args.of_scene(n);
    const Rule rule(own, own.radius);
    // Scenes with their own rules count the passes' steps from their first draw.
    const i64 step = pass.step + (args.rules ? own.first_step / kStepsPerDraw * kStepsPerDraw : 0);
    const int begin = greater<i64>(0, own.first_step - step),
              end = lesser<i64>(pass.steps, own.last_step - step);
    const int material = square % pass.slices * N;
    const int left = place % pass.across * inner - pass.rim,
              top = band % pass.down * inner - pass.rim;
    // Calls body(i, y, x) for this thread's cells in the map, `rim` or more inside the square.
    const auto for_cells = [&](int rim, auto body) {
      UNROLL for (int i = 0; i < kCellsPerThread; ++i) {
        const int row = (i * kThreads + threadIdx.x) / kSide,
                  column = (i * kThreads + threadIdx.x) % kSide;
        const int y = top + row, x = left + column;
        if (lesser(row, column) >= rim && greater(row, column) < kSide - rim && lesser(y, x) >= 0 &&
            y < rule.height && x < rule.width) {
          body(i, y, x);
        }
      }
    };
    const auto address = [&](int y, int x) {
      return ((n * args.height + y) * args.width + x) * args.materials + material;
    };
    const auto locate = [&](int y, int x) { return (y - top) * kSide + x - left; };

    Pack<T, N> values[kCellsPerThread] = {};
    u32 words[kCellsPerThread][kStepsPerDraw] = {};
    for_cells(0, [&](int i, int y, int x) {
      const T* from = pass.from + address(y, x);
      if (pass.aligned) {
        values[i] = load_pack<N>(from);
      } else {
        UNROLL for (int m = 0; m < N; ++m) values[i][m] =
            material + m < args.materials ? from[m] : 0;
      }
      draw_steps(args, args.scenes[n], step, y, x, words[i]);
    });
    UNROLL for (int word = 0; word < kStepsPerDraw; ++word) {
      const int taken = word - pass.step % kStepsPerDraw;
      if (taken < begin || taken >= end) continue;
      __syncthreads();
      UNROLL for (int i = 0; i < kCellsPerThread; ++i) cells[i * kThreads + threadIdx.x] =
          values[i];
      __syncthreads();
      for_cells((taken + 1) * rule.radius, [&](int i, int y, int x) {
        int first, second;
        const int neighbour = neighbour_at(rule, choose_place(rule, words[i][word]), y, x, locate);
        choose_parents(rule, words[i][word], locate(y, x), neighbour, first, second);
        const Pack<T, N> a = cells[first], b = cells[second];
        UNROLL for (int m = 0; m < N; ++m) values[i][m] = offspring(a[m], b[m]);
      });
    }
    for_cells(pass.rim, [&](int i, int y, int x) {
      T* to = pass.to + address(y, x);
      if (pass.aligned) return store_pack(to, values[i]);
      UNROLL for (int m = 0; m < N; ++m) {
        if (material + m < args.materials) to[m] = values[i][m];
      }
    });
  }
}

}  // namespace

template <class T>
void automaton(const AutomatonArgs<T>& args, const Launch& launch) {
  const i64 most_steps = greater<i64>(1, kUsualRim / args.radius);
  const i64 first = args.rules ? 0 : args.first_step;
  const i64 last = args.last_step + (args.rules ? kStepsPerDraw - 1 - args.first_step : 0);
  const auto after = [&](i64 step) {
    return lesser(lesser(last, step + most_steps), round_up(step + 1, kStepsPerDraw));
  };
  i64 passes = 0;
  for (i64 step = first; step < last; step = after(step)) ++passes;

  Pass<T> pass{};
  pass.from = args.initial;
  pass.slices = divide_up(args.materials, kSlice<T>);
  for (pass.step = first; passes > 0; pass.step += pass.steps, pass.from = pass.to) {
    pass.to = --passes % 2 ? args.spare : args.out;
    pass.steps = after(pass.step) - pass.step;
    pass.rim = pass.steps * args.radius;
    pass.across = divide_up(args.width, kSide - 2 * pass.rim);
    pass.down = divide_up(args.height, kSide - 2 * pass.rim);
    pass.aligned = row_alignment<T>(args.materials, pass.from, pass.to) == 16;
    const i64 squares = args.count * pass.down * pass.across * pass.slices;
    launch_blocks(launch, squares, automaton_kernel<T>, args, pass, squares);
  }
}

INSTANTIATE(automaton, AutomatonArgs);

}  // namespace hsiforge::BACKEND
