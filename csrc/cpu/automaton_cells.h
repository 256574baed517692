// The automaton's state with each cell's materials side by side, for any window and precision. A
// step loads each cell's parents from where its draw says.
#pragma once

#include "cpu/automaton_grid.h"

namespace hsiforge::BACKEND {

template <class T>
class Cells {
 public:
  static constexpr i32 kSlip = 0;

  const i32 planes = 1, depth;

  explicit Cells(i32 materials) : depth(round_up(materials, kPackSize)), materials_(materials) {}

  // The nth step of a draw trails it by n chunks, and has two parents for each cell of those.
  static i64 choices_size(const Grid& grid, i64) {
    return 2 * grid.chunk * kStepsPerDraw * kStepsPerDraw;
  }

  void pack(const T* from, State<T> to, i64 begin, i64 end) const {
    copy_cells(from, materials_, to.planes, depth, begin, end);
  }

  void unpack(State<T> from, T* to, i64 begin, i64 end) const {
    copy_cells(from.planes, depth, to, materials_, begin, end);
  }

  // Takes the steps of one strip of one scene.
  class Stepper {
   public:
    Stepper(const Cells& form, const Grid& grid, const Course<T>& course, i32* choices, i32)
        : grid_(grid), course_(course), depth_(form.depth), choices_(choices) {}

    void draw(const AutomatonArgs<T>& args, i64 scene, i64 step, i32 begin, i32 end) const {
      if (course_.radius == 1) return draw_within(1, args, scene, step, begin, end);
      draw_within(course_.radius, args, scene, step, begin, end);
    }

    void step(State<T> from, State<T> to, int word, i32 begin, i32 end) const {
      const i32 *firsts = parents(word, begin), *seconds = firsts + grid_.chunk;
      const T* origin = from.planes + i64{origin_of(begin)} * depth_;
      const i64 at = i64{begin} * depth_;
      with_mixing(course_.weight, [&](auto mix) {
        const auto breed_cells = [&](i64 depth) __attribute__((always_inline)) {
          breed(origin, firsts, seconds, from.planes + at, to.planes + at, end - begin, depth, mix);
        };
        // The usual sizes as constants, which unrolls a cell.
        if (depth_ == 4) return breed_cells(4);
        if (depth_ == 8) return breed_cells(8);
        if (depth_ == 12) return breed_cells(12);
        if (depth_ == 16) return breed_cells(16);
        breed_cells(depth_);
      });
    }

   private:
    // Addresses are 32-bit and positive, so they count from the first cell that a chunk can reach.
    HD i32 origin_of(i32 cell) const { return cell - cell % grid_.chunk - grid_.reach; }

    HD i32* parents(int word, i32 cell) const {
      const i32 slot = word * kStepsPerDraw + cell / grid_.chunk % (word + 1);
      return choices_ + 2 * slot * grid_.chunk + cell % grid_.chunk;
    }

    // A cell's next value is a mixture of two parents, which are one cell unless it mixes.
    HD void draw_within(i32 radius, const AutomatonArgs<T> args, i64 scene, i64 step, i32 begin,
                        i32 end) const {
      const Grid grid = grid_;
      const Rule rule(course_, grid.height, grid.width, radius);
      const i32 origin = origin_of(begin), depth = depth_;
      const auto locate = [=](Int y, Int x) { return (y * grid.width + x - origin) * depth; };
      const Int lanes = lane_numbers<Int>(), middle = splat<Int>(1);
      const Int ways = neighbour_at(Rule(course_, 3, 3, 1), lanes & 7, middle, middle, locate) -
                       locate(middle, middle);
      i32* firsts[kStepsPerDraw];
      for (int s = 0; s < kStepsPerDraw; ++s) firsts[s] = parents(s, begin);
      const Int first_self = (lanes + begin - origin) * depth;
      const auto choose = [=](i32 cell, const auto& words,
                              auto neighbour) __attribute__((always_inline)) {
        const Int self = first_self + (cell - begin) * depth;
        UNROLL for (int s = 0; s < kStepsPerDraw; ++s) {
          const Int second =
              moves(rule, words[s]) ? neighbour(self, choose_place(rule, words[s])) : self;
          store(firsts[s] + (cell - begin), mixes(rule, words[s]) ? self : second);
          store(firsts[s] + (cell - begin) + grid.chunk, second);
        }
      };
      // Away from the edges each of the eight neighbours is a fixed way off.
      const auto inner = [=](i32 cell, const auto& words) __attribute__((always_inline)) {
        choose(cell, words, [=](Int self, Int place) { return self + pick_lanes(ways, place); });
      };
      const auto outer = [=](i32 cell, const auto& words, Int y,
                             Int x) __attribute__((always_inline)) {
        choose(cell, words,
               [=](Int, Int place) { return neighbour_at(rule, place, y, x, locate); });
      };
      grid.for_draws(args, scene, step, begin, end, kLanes<i32> >= 8 && radius == 1, inner, outer);
    }

    HD static void breed(const T* origin, const i32* firsts, const i32* seconds, const T* own,
                         T* to, i64 cells, i64 depth, auto mix) {
      i64 x = 0;
      if constexpr (kWideSize > kPackSize && sizeof(T) == sizeof(i32)) {
        // Several cells of one pack each share a vector. Where the parents differ, the first is the
        // cell itself, and those lie side by side already.
        using V = Simd<T>;
        for (; depth == kPackSize && x < cells; x += kLanes<T>) {
          const Int apart = load<Int>(firsts + x) != load<Int>(seconds + x);
          UNROLL for (int i = 0; i < kLanes<T>; i += kLanes<T> / kPackSize) {
            const V second = load_packs<V>(origin, seconds + x + i);
            const V mixed = mix(load<V>(own + (x + i) * kPackSize), second);
            const auto mixing = pick_lanes(apart, lane_numbers<Int>() / kPackSize + i) < 0;
            store(to + (x + i) * kPackSize, mixing ? mixed : second);
          }
        }
      }
      _Pragma("GCC unroll 4") for (; x < cells; ++x) {
        const T *first = origin + firsts[x], *second = origin + seconds[x];
        const auto breed_part = [&]<class V>(i64 m) __attribute__((always_inline)) {
          store(to + x * depth + m, mix(load<V>(first + m), load<V>(second + m)));
        };
        i64 m = 0;
        if constexpr (kLanes<T> > kWideSize) {
          for (; m + kLanes<T> <= depth; m += kLanes<T>) breed_part.template operator()<Simd<T>>(m);
        }
        for (; m + kWideSize <= depth; m += kWideSize) breed_part.template operator()<Wide>(m);
        if (m < depth) breed_part.template operator()<Pack>(m);
      }
    }

    const Grid& grid_;
    const Course<T> course_;
    const i32 depth_;
    i32* const choices_;
  };

 private:
  // Materials travel in packs of four, the last one padded with zeros.
  static constexpr int kPackSize = 4, kWideSize = kLanes<T> > kPackSize ? 2 * kPackSize : kPackSize;
  using Pack = typename VectorOf<T, kPackSize>::type;
  using Wide = typename VectorOf<T, kWideSize>::type;

  static void copy_cells(const T* from, i64 from_size, T* to, i64 to_size, i64 begin, i64 end) {
    if (from_size == to_size) {
      __builtin_memcpy(to + begin * to_size, from + begin * to_size,
                       (end - begin) * to_size * sizeof(T));
      return;
    }
    for (i64 cell = begin; cell < end; ++cell) {
      const T* values = from + cell * from_size;
      for_vectors<T>(to_size, [&](i64 m, i64 count) {
        const auto kept =
            m < from_size ? load_up_to<Simd<T>>(values + m, from_size - m) : Simd<T>{};
        store_up_to(to + cell * to_size + m, kept, count);
      });
    }
  }

  const i32 materials_;
};

}  // namespace hsiforge::BACKEND
