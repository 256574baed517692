// The automaton's state as a plane for each material, for float32 and a window of 3 in vectors of
// 16. All neighbours of a vector's cells lie in six vectors, so three shuffles replace 16 loads.
#pragma once

#include "cpu/automaton_grid.h"

namespace hsiforge::BACKEND {

class Planes {
 public:
  using V = Simd<float>;
  static constexpr i32 kCells = kLanes<float>;

  // A step reads from one cell before those that it writes. With each state one lane further along
  // its vectors, both the reads and the writes are aligned.
  static constexpr i32 kSlip = 1;

  // Each plane is as much work as the first, where a cell's further materials come almost free.
  static constexpr i32 kMostMaterials = 6;

  const i32 planes, depth = 1;

  explicit Planes(i32 materials) : planes(materials) {}

  static i64 choices_size(const Grid&, i64 cells) { return cells + Grid::kDrawnCells; }

  void pack(const float* from, State<float> to, i64 begin, i64 end) const {
    for (; begin + kCells <= end; begin += kCells) {
      for (i32 m = 0; m < planes; ++m) {
        const Int at = lane_numbers<Int>() * planes + m;
        store(to.planes + m * to.stride + begin,
              gather(from + begin * planes, kCells, at >> 4, at & 15));
      }
    }
    for (i32 m = 0; m < planes; ++m) {
      for (i64 i = begin; i < end; ++i) to.planes[m * to.stride + i] = from[i * planes + m];
    }
  }

  void unpack(State<float> from, float* to, i64 begin, i64 end) const {
    const i32 inverse = (1 << 16) / planes + 1;
    for (; begin + kCells <= end; begin += kCells) {
      for (i32 v = 0; v < planes; ++v) {
        const Int at = lane_numbers<Int>() + v * kCells, cell = at * inverse >> 16;
        store(to + begin * planes + v * kCells,
              gather(from.planes + begin, from.stride, at - cell * planes, cell));
      }
    }
    for (i32 m = 0; m < planes; ++m) {
      for (i64 i = begin; i < end; ++i) to[i * planes + m] = from.planes[m * from.stride + i];
    }
  }

  // Takes the steps of one strip of one scene.
  class Stepper {
   public:
    // `choices` has a word for each cell from `origin` on, and in it a byte for each step.
    Stepper(const Planes& form, const Grid& grid, const Course<float>& course, i32* choices,
            i32 origin)
        : grid_(grid), course_(course), planes_(form.planes), origin_(origin), choices_(choices) {}

    void draw(const AutomatonArgs<float> args, i64 scene, i64 step, i32 begin, i32 end) const {
      const Grid grid = grid_;
      const Rule rule(course_, 3, 3, 1);
      const Int none{}, middle = splat<Int>(1);
      const Int ways =
          neighbour_at(rule, lane_numbers<Int>() & 7, middle, middle, [=](Int y, Int x) {
            return ((y == 0) & kUp) | ((y == 2) & kDown) | ((x == 0) & kLeft) | ((x == 2) & kRight);
          });
      i32* choices = choices_ + (begin - origin_);
      const auto choice_of = [=](const auto& words) __attribute__((always_inline)) {
        Int all{};
        UNROLL for (int s = 0; s < kStepsPerDraw; ++s) {
          const Int way = pick_lanes(ways << 8 * s, choose_place(rule, words[s]));
          all = moves(rule, words[s]) ? all | way : all;
          all = mixes(rule, words[s]) ? all | kMixes << 8 * s : all;
        }
        return all;
      };
      const auto inner = [=](i32 cell, const auto& words) __attribute__((always_inline)) {
        store(choices + (cell - begin), choice_of(words));
      };
      const auto outer = [=](i32 cell, const auto& words, Int y, Int x)
                             __attribute__((always_inline)) {
                               Int open = y == none ? splat<Int>(~(kUp * kEachStep)) : ~none;
                               open = x == none ? open & ~(kLeft * kEachStep) : open;
                               open = y == grid.height - 1 ? open & ~(kDown * kEachStep) : open;
                               open = x == grid.width - 1 ? open & ~(kRight * kEachStep) : open;
                               store(choices + (cell - begin), choice_of(words) & open);
                             };
      grid.for_draws(args, scene, step, begin, end, true, inner, outer);
    }

    void step(State<float> from, State<float> to, int word, i32 begin, i32 end) const {
      with_mixing(course_.weight, [&](auto mix) {
        for (i32 left = planes_; left > 0; left -= kGroup) {
          if (left >= kGroup) step_planes<kGroup>(from, to, word, begin, end, mix);
          if (left == 3) step_planes<3>(from, to, word, begin, end, mix);
          if (left == 2) step_planes<2>(from, to, word, begin, end, mix);
          if (left == 1) step_planes<1>(from, to, word, begin, end, mix);
          if (left > kGroup) from.planes += kGroup * from.stride, to.planes += kGroup * to.stride;
        }
      });
    }

   private:
    static constexpr i32 kLeft = 1, kRight = 2, kUp = 4, kDown = 8, kMixes = 16;
    static constexpr i32 kEachStep = 0x01010101;
    static constexpr int kGroup = 4;  // of planes whose addresses fit the registers

    // For each lane, the value at its place in the row that its choice names. Each of the three
    // rows is a vector of `firsts` and one of `seconds`.
    HD static V choose(Int choice, Int places, const V (&firsts)[3], const V (&seconds)[3]) {
#ifdef __AVX512F__
      // A lane that a shuffle leaves out keeps its place, for the next one.
      const __m512i bits = (__m512i)choice;
      const __mmask16 rows[3] = {_mm512_test_epi32_mask(bits, _mm512_set1_epi32(kUp)),
                                 _mm512_testn_epi32_mask(bits, _mm512_set1_epi32(kUp | kDown)),
                                 _mm512_test_epi32_mask(bits, _mm512_set1_epi32(kDown))};
      V chosen = (V)places;
      UNROLL for (int r = 0; r < 3; ++r) {
        chosen = _mm512_mask2_permutex2var_ps(firsts[r], (__m512i)chosen, rows[r], seconds[r]);
      }
#else
      V chosen;
      for (int lane = 0; lane < kCells; ++lane) {
        const int r = choice[lane] & kUp ? 0 : choice[lane] & kDown ? 2 : 1;
        // Apart, since GCC 12 under UBSan takes the wrong row if this is one expression.
        const int place = places[lane];
        const V row = place < kCells ? firsts[r] : seconds[r];
        chosen[lane] = row[place % kCells];
      }
#endif
      return chosen;
    }

    template <int N>
    [[gnu::noinline]] void step_planes(State<float> from, State<float> to, int word, i32 begin,
                                       i32 end, auto mix) const {
      const Int lanes = lane_numbers<Int>(), shift = splat<Int>(8 * word);
      const Int ways = 1 + ((lanes & kLeft) != 0) - ((lanes & kRight) != 0);  // true is -1
      // Each address is a plane plus a row. The empty `asm`s keep the compiler from making every
      // such sum a variable of its own, for which there are too few registers.
      const float* planes[N];
      float* outs[N];
      UNROLL for (int m = 0; m < N; ++m) {
        planes[m] = from.planes + m * from.stride, outs[m] = to.planes + m * to.stride;
        asm("" : "+r"(planes[m]), "+r"(outs[m]));
      }
      const i32* choices = choices_ - origin_;
      i64 rows[3] = {begin - grid_.width, begin, begin + grid_.width};
      while (rows[1] < end) {
        asm("" : "+r"(rows[0]), "+r"(rows[1]), "+r"(rows[2]));
        const Int choice = load<Int>(choices + rows[1]) >> shift;
        const Int places = lanes + pick_lanes(ways, choice & 15);
        const auto mixing = (choice & kMixes) != 0;
        V results[N];
        UNROLL for (int m = 0; m < N; ++m) {
          V firsts[3], seconds[3];
          UNROLL for (int r = 0; r < 3; ++r) {
            firsts[r] = load<V>(planes[m] + rows[r] - 1),
            seconds[r] = load<V>(planes[m] + rows[r] + kCells - 1);
          }
          const V other = choose(choice, places, firsts, seconds);
          const V own = __builtin_shufflevector(firsts[1], seconds[1], 1, 2, 3, 4, 5, 6, 7, 8, 9,
                                                10, 11, 12, 13, 14, 15, 16);
          results[m] = mixing ? mix(own, other) : other;
        }
        UNROLL for (int m = 0; m < N; ++m) store(outs[m] + rows[1], results[m]);
        UNROLL for (int r = 0; r < 3; ++r) rows[r] += kCells;
      }
    }

    const Grid& grid_;
    const Course<float> course_;
    const i32 planes_, origin_;
    i32* const choices_;
  };

 private:
  // From vectors `stride` apart, one for each plane.
  HD V gather(const float* vectors, i64 stride, Int vector, Int lane) const {
    V found{};
    for (i32 v = 0; v < planes; ++v) {
      found = vector == v ? pick_lanes(load<V>(vectors + v * stride), lane) : found;
    }
    return found;
  }
};

}  // namespace hsiforge::BACKEND
