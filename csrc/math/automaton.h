// The cellular automaton of Marrero, Douté, Plaza and Chanussot (2013). At each step every cell at
// once mixes with a random neighbour, takes that neighbour's value, or stays.
#pragma once

#include "math/random.h"

namespace hsiforge::BACKEND {

constexpr int kMaxRadius = 15;
constexpr int kChanceBits = 16;

// One draw decides this many steps of a cell, so kernels take them in one pass over memory.
constexpr int kStepsPerDraw = 4;

// How one scene evolves.
template <class T>
struct Course {
  i32 steps, radius;
  i32 mix_below, exchange_below;  // cumulative chances, out of 2^kChanceBits
  T weight;                       // of the neighbour in a mixture
  T purity;                       // it stops once no value is above this, if that is above 0
};

template <class T>
struct AutomatonArgs {
  const T* initial;   // [count, height, width, materials]
  const i64* scenes;  // [count]
  T* out;             // like `initial`
  T* spare;           // twice `initial`, for the states in between
  i64* progress;      // [count + 1, 2] zeros, through which a GPU's blocks agree
  i64 count, height, width, materials;
  u64 seed;
  i64 first_row;  // of a larger map, whose draws these rows take
  i64 first_step, steps;
  double p_mix, p_exchange;
  i64 window;
  double mix_weight, purity;
  // [count, 6]: each scene's own step to end before, and the five settings above. `steps` and
  // `window` are then the most, and `purity` is above 0 if theirs are.
  const double* courses;
  ARGUMENTS(initial, scenes, out, spare, progress, count, height, width, materials, seed, first_row,
            first_step, steps, p_mix, p_exchange, window, mix_weight, purity, maybe(courses))

  HD Course<T> course_of(i64 n) const {
    const auto own = [&](int column, double common, double least, double most) {
      return greater(lesser(courses ? courses[6 * n + column] : common, most), least);
    };
    const auto chance = [](double p) { return static_cast<i32>(rint(p * (1 << kChanceBits))); };
    const double last = first_step + steps, mixes = own(1, p_mix, 0, 1);
    const double limit = purity > 0 ? own(5, purity, 0, 1) : 0;
    const T nearest = limit;  // which must not round up, or a value above the limit would pass
    return {static_cast<i32>(own(0, last, first_step, last) - first_step),
            static_cast<i32>(own(3, window, 3, window)) / 2,
            chance(mixes),
            chance(mixes + own(2, p_exchange, 0, 1)),
            static_cast<T>(own(4, mix_weight, 0, 0.5)),
            nearest > limit ? static_cast<T>(nextafterf(nearest, 0)) : nearest};
  }
};

template <class T>
void automaton(const AutomatonArgs<T>& args, const Launch& launch);

struct Rule {
  i32 height, width, radius, mix_below, exchange_below, window, inverse_window;

  Rule() = default;
  template <class T>
  HD Rule(const Course<T>& course, i32 height, i32 width, i32 radius)
      : height(height),
        width(width),
        radius(radius),
        mix_below(course.mix_below),
        exchange_below(course.exchange_below),
        window(2 * radius + 1),
        inverse_window((1 << 16) / window + 1) {}
};

// The words of cells, numbered along the rows, for the steps from step - step % kStepsPerDraw on.
template <class T, class Word, int N>
HD void draw_steps(const AutomatonArgs<T>& args, i64 scene, i64 step, const Word (&cells)[N],
                   Word (&words)[N][kStepsPerDraw]) {
  Word positions[N];
  UNROLL for (int n = 0; n < N; ++n) positions[n] =
      cells[n] + static_cast<u32>(args.first_row * args.width);
  random_words({args.seed, scene, Stage::kAutomaton}, positions, splat<Word>(step / kStepsPerDraw),
               words);
}

// Which of its neighbours a cell turns to, counted along the window's rows.
template <class Word>
HD Like<i32, Word> choose_place(const Rule& rule, Word word) {
  return convert<i32>((word & 0xffff) * static_cast<u32>(rule.window * rule.window - 1) >> 16);
}

// `locate(y, x)` gives a cell's address. Beyond the map, the nearest cell in it stands in.
template <class Int, class Locate>
HD Int neighbour_at(const Rule& rule, Int place, Int y, Int x, Locate locate) {
  place = place >= rule.window * rule.window / 2 ? place + 1 : place;  // not the window's middle
  const Int row = place * rule.inverse_window >> 16;  // place / window, exact up to kMaxRadius
  const Int column = place - row * rule.window;
  return locate(clamp(y + row - rule.radius, Int{}, splat<Int>(rule.height - 1)),
                clamp(x + column - rule.radius, Int{}, splat<Int>(rule.width - 1)));
}

// A cell that moves takes its neighbour's value, or if it also mixes, a mixture with its own.
template <class Word>
HD auto moves(const Rule& rule, Word word) {
  return convert<i32>(word >> kChanceBits) < rule.exchange_below;
}

template <class Word>
HD auto mixes(const Rule& rule, Word word) {
  return convert<i32>(word >> kChanceBits) < rule.mix_below;
}

// Calls body(mix). mix(own, neighbour) lies between the two, so the largest value of a map never
// rises, and is the same to the bit on every backend.
template <class T, class Body>
HD void with_mixing(T weight, Body body) {
  if (weight == T(0.5)) {
    body([](auto own, auto neighbour) { return (own + neighbour) * T(0.5); });
  } else {
    // Adding zero rounds the product, whether or not the processor fuses a multiply and an add.
    body([=](auto own, auto neighbour) { return own + ((neighbour - own) * weight + T(0)); });
  }
}

}  // namespace hsiforge::BACKEND
