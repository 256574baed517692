// A pass takes up to four steps over a strip of rows as a wavefront: each step trails the one
// before by `radius` rows, so the states in between live in small rings that stay in the cache.
#include "math/automaton.h"

#include "cpu/parallel.h"
#include "cpu/tile.h"

namespace hsiforge::BACKEND {
namespace {

using Int = Simd<i32>;
using Word = Simd<u32>;

// Materials travel in packs of four, the last one padded.
constexpr int kPackSize = 4;

// Cells times packs per thread below which threads wait for each other more than they work.
constexpr i64 kStripWork = 2048;

constexpr i32 power_of_two_from(i32 n) { return n <= 1 ? 1 : 2 * power_of_two_from((n + 1) / 2); }

template <class T>
class Wavefront {
 public:
  static constexpr int kWideSize = kLanes<T> > kPackSize ? 2 * kPackSize : kPackSize;
  using Pack = typename VectorOf<T, kPackSize>::type;
  using Wide = typename VectorOf<T, kWideSize>::type;

  Wavefront(const AutomatonArgs<T>& args, int threads)
      : cell_(round_up(args.materials, kPackSize)),
        row_(args.width * cell_),
        vectors_(divide_up(args.width, kLanes<i32>)),
        state_rows_(power_of_two_from(2 * args.radius + 1)),
        word_rows_(power_of_two_from((kStepsPerDraw - 1) * args.radius + 1)),
        rings_(threads * (kStepsPerDraw - 1), round_up(state_rows_ * row_ + kSkew, 2 * kSkew)),
        words_(threads, word_rows_ * vectors_),
        parents_(threads * 2, vectors_ * kLanes<i32>) {}

  i64 cell_size() const { return cell_; }

  // Rows [top, bottom) of `to` become those of `from` after steps [step, step + steps) of one draw.
  // `args` are the scene's own.
  void pass(const AutomatonArgs<T>& args, const T* from, T* to, i64 scene, i64 step, int steps,
            i32 top, i32 bottom, int thread) const {
    const i32 radius = args.radius, height = args.height, ring_mask = state_rows_ - 1;
    const i32 lead = (steps - 1) * radius;
    const auto words_of = [&](i32 y) { return words_[thread] + (y & (word_rows_ - 1)) * vectors_; };
    const auto ring = [&](int s) {
      return rings_[thread * (kStepsPerDraw - 1) + s] + (s % 2 ? 0 : kSkew);
    };
    for (i32 front = greater(0, top - lead); front < bottom + lead; ++front) {
      if (front < height) {
        const Ahead parents(from + lesser(height - 1, front + radius) * row_, row_);
        const Ahead children(to + greater(top, front - lead) * row_, row_);
        draw_row(args, scene, step, front, words_of(front), parents, children);
      }
      for (int s = 0; s < steps; ++s) {
        const i32 y = front - s * radius, margin = lead - s * radius;
        if (y < greater(0, top - margin) || y >= lesser(height, bottom + margin)) continue;
        // Addresses are 32-bit, so in the whole map they count from the window's first row.
        const i32 origin = s == 0 ? greater(0, y - radius) : 0;
        const T* parents = s == 0 ? from + origin * row_ : ring(s - 1);
        T* children = s + 1 == steps ? to + y * row_ : ring(s) + (y & ring_mask) * row_;
        const auto step_row = [&](i32 cell, i32 radius) __attribute__((always_inline)) {
          choose_row(args, words_of(y), (step + s) % kStepsPerDraw, y, origin,
                     s == 0 ? -1 : ring_mask, cell, radius, thread);
          const T* own = parents + (s == 0 ? y - origin : y & ring_mask) * row_;
          breed_row(parents, own, children, args.width, cell, thread);
        };
        // The usual sizes as constants, which turns multiplications into shifts and unrolls a cell.
        switch (radius == 1 ? cell_ : 0) {
          case 4:
            step_row(4, 1);
            break;
          case 8:
            step_row(8, 1);
            break;
          case 12:
            step_row(12, 1);
            break;
          case 16:
            step_row(16, 1);
            break;
          default:
            step_row(cell_, radius);
        }
      }
    }
  }

 private:
  // Half a page. A load stalls behind a store to the same place in another page, so each state
  // starts this far from the one that it is made from.
  static constexpr i64 kSkew = 2048 / sizeof(T);

  struct Draws {
    Word words[kStepsPerDraw];
  };

  // Drawing needs no memory, so the next rows of a large map arrive meanwhile.
  void draw_row(const AutomatonArgs<T> args, i64 scene, i64 step, i32 y, Draws* draws,
                Ahead parents, Ahead children) const {
    const int lines = divide_up(cell_ * kLanes<i32> * sizeof(T), 64);
    Int x = lane_numbers<Int>();
    for (i64 v = 0, end = vectors_; v < end; ++v, x += kLanes<i32>) {
      parents.fetch(lines), children.fetch(lines);
      draw_steps(args, scene, step, splat<Int>(y), x, draws[v].words);
    }
  }

  HD void choose_row(const AutomatonArgs<T>& args, const Draws* draws, int word, i32 y, i32 origin,
                     i32 row_mask, i32 cell, i32 radius, int thread) const {
    const Rule rule(args, radius);
    const auto locate = [&](Int row, Int column) {
      return ((row - origin) & row_mask) * (rule.width * cell) + column * cell;
    };
    i32 *firsts = parents_[2 * thread], *seconds = parents_[2 * thread + 1];
    const Int lanes = lane_numbers<Int>(), row = splat<Int>(y);
    const auto choose = [&](i32 v, Int self, auto neighbour) __attribute__((always_inline)) {
      const Word own = draws[v].words[word];
      Int first, second;
      choose_parents(rule, own, self, neighbour(choose_place(rule, own)), first, second);
      store(firsts + v * kLanes<i32>, first);
      store(seconds + v * kLanes<i32>, second);
    };
    const auto anywhere = [&](i32 v) __attribute__((always_inline)) {
      const Int x = lanes + v * kLanes<i32>;
      choose(v, locate(row, x),
             [&](Int place) { return neighbour_at(rule, place, row, x, locate); });
    };
    i32 v = 0;
    const i32 last = vectors_ - 1;
    if (kLanes<i32> >= 8 && radius == 1) {
      // Away from the row's ends each of the eight neighbours is a fixed way off, and a shuffle
      // finds it.
      const Int one = splat<Int>(1);
      const Int ways = neighbour_at(rule, lanes & 7, row, one, locate) - locate(row, one);
      anywhere(v++);
      for (Int self = locate(row, lanes + kLanes<i32>); v < last; ++v, self += kLanes<i32> * cell) {
        choose(v, self, [&](Int place) { return self + pick_lanes(ways, place); });
      }
    }
    for (; v <= last; ++v) anywhere(v);
  }

  HD void breed_row(const T* from, const T* own, T* to, i64 width, i64 cell, int thread) const {
    const i32 *firsts = parents_[2 * thread], *seconds = parents_[2 * thread + 1];
    i64 x = 0;
    if constexpr (kWideSize > kPackSize && sizeof(T) == sizeof(i32)) {
      // Several cells of one pack each share a vector. Where the parents differ, the first is the
      // cell itself, and those lie side by side already.
      using V = Simd<T>;
      constexpr int kCells = kLanes<T> / kPackSize;
      for (; cell == kPackSize && x + kLanes<T> <= width; x += kLanes<T>) {
        const Int apart = load<Int>(firsts + x) ^ load<Int>(seconds + x);
        UNROLL for (int i = 0; i < kLanes<T>; i += kCells) {
          const V second = load_packs<V>(from, seconds + x + i);
          const V mixed = offspring(load<V>(own + (x + i) * kPackSize), second);
          const auto mixes = pick_lanes(apart, lane_numbers<Int>() / kPackSize + i) != 0;
          store(to + (x + i) * kPackSize, mixes ? mixed : second);
        }
      }
    }
    _Pragma("GCC unroll 4") for (; x < width; ++x) {
      const T *first = from + firsts[x], *second = from + seconds[x];
      const auto breed = [&]<class V>(i64 m) __attribute__((always_inline)) {
        store(to + x * cell + m, offspring(load<V>(first + m), load<V>(second + m)));
      };
      i64 m = 0;
      if constexpr (kLanes<T> > kWideSize) {
        for (; m + kLanes<T> <= cell; m += kLanes<T>) breed.template operator()<Simd<T>>(m);
      }
      for (; m + kWideSize <= cell; m += kWideSize) breed.template operator()<Wide>(m);
      if (m < cell) breed.template operator()<Pack>(m);
    }
  }

  const i64 cell_, row_, vectors_;
  const i32 state_rows_, word_rows_;
  const Scratch<T> rings_;
  const Scratch<Draws> words_;
  const Scratch<i32> parents_;
};

// Copies cells between the caller's layout and the padded one.
template <class T>
void copy_cells(const T* from, i64 from_size, T* to, i64 to_size, i64 cells, int threads) {
  parallel_ranges(threads, cells, kGrain, [=](i64 begin, i64 end) {
    for (i64 cell = begin; cell < end; ++cell) {
      const T* values = from + cell * from_size;
      for_vectors<T>(to_size, [&](i64 m, i64 count) {
        const auto kept =
            m < from_size ? load_up_to<Simd<T>>(values + m, from_size - m) : Simd<T>{};
        store_up_to(to + cell * to_size + m, kept, count);
      });
    }
  });
}

}  // namespace

template <class T>
void automaton(const AutomatonArgs<T>& args, const Launch& launch) {
  const Wavefront<T> wavefront(args, launch.threads);
  const i64 cells = args.height * args.width, cell = wavefront.cell_size();
  const bool padded = cell != args.materials;
  // Threads take whole scenes when there are enough to go round, and else strips of one scene.
  const i64 useful_strips =
      lesser(args.height / (8 * args.radius), cells * cell / kPackSize / kStripWork);
  const bool whole_scenes = args.count % launch.threads == 0 || args.count > 4 * launch.threads;
  const i64 strips = whole_scenes ? 1 : clamp<i64>(useful_strips, 1, launch.threads);
  const int scene_threads = strips == 1 && args.count > 1 ? launch.threads : 1;
  const int strip_threads = strips == 1 ? 1 : launch.threads;
  const Scratch<T> states(scene_threads * (padded ? 2 : 1), cells * cell);

  parallel_for(scene_threads, args.count, [&](i64 n, int scene_thread) {
    const T* from = args.initial + n * cells * args.materials;
    T* out = args.out + n * cells * args.materials;
    const AutomatonArgs<T> own = args.of_scene(n);
    if (own.first_step == own.last_step) {
      __builtin_memcpy(out, from, cells * args.materials * sizeof(T));
      return;
    }
    T* buffers[2] = {padded ? states[scene_threads + scene_thread] : out, states[scene_thread]};
    // The last pass writes buffers[0].
    i64 passes = divide_up(own.last_step, kStepsPerDraw) - own.first_step / kStepsPerDraw;
    if (padded) {
      copy_cells(from, args.materials, buffers[passes % 2], cell, cells, strip_threads);
      from = buffers[passes % 2];
    }
    for (i64 step = own.first_step; step < own.last_step;) {
      const i64 stop = lesser(own.last_step, round_up(step + 1, kStepsPerDraw));
      T* to = buffers[--passes % 2];
      parallel_for(strip_threads, strips, [&](i64 strip, int strip_thread) {
        wavefront.pass(own, from, to, args.scenes[n], step, stop - step,
                       args.height * strip / strips, args.height * (strip + 1) / strips,
                       scene_thread + strip_thread);
      });
      from = to, step = stop;
    }
    if (padded) copy_cells(from, cell, out, args.materials, cells, strip_threads);
  });
}

INSTANTIATE(automaton, AutomatonArgs);

}  // namespace hsiforge::BACKEND
