// The cellular automaton of Marrero, Douté, Plaza and Chanussot (2013). At each step every cell at
// once averages with a random neighbour, takes that neighbour's value, or stays.
#pragma once

#include "math/random.h"

namespace hsiforge::BACKEND {

constexpr int kMaxRadius = 15;
constexpr int kChanceBits = 16;

// One draw decides this many steps of a cell, so kernels take them in one pass over memory.
constexpr int kStepsPerDraw = 4;

template <class T>
struct AutomatonArgs {
  const T* initial;   // [count, height, width, materials]
  const i64* scenes;  // [count]
  T* out;             // like `initial`
  T* spare;           // like `initial`, for the GPU's other buffer
  i64 count, height, width, materials;
  u64 seed;
  i64 first_step, last_step;  // first_step < last_step, which is not taken
  i64 radius;
  i64 mix_below, exchange_below;  // cumulative chances, out of 2^kChanceBits
  i64 first_row;                  // of a larger map, whose draws these rows take
  // [count, 5]: each scene's first step, number of steps, radius and two chances, in place of those
  // above, which then give the most steps and the largest radius.
  const i64* rules;
  ARGUMENTS(initial, scenes, out, spare, count, height, width, materials, seed, first_step,
            last_step, radius, mix_below, exchange_below, first_row, maybe(rules))

  HD AutomatonArgs of_scene(i64 n) const {
    AutomatonArgs own = *this;
    if (!rules) return own;
    const i64* rule = rules + 5 * n;
    own.first_step = clamp<i64>(rule[0], 0, 1 << 30);
    own.last_step = own.first_step + clamp<i64>(rule[1], 0, last_step - first_step);
    own.radius = clamp<i64>(rule[2], 1, radius);
    own.mix_below = rule[3], own.exchange_below = rule[4];
    return own;
  }
};

template <class T>
void automaton(const AutomatonArgs<T>& args, const Launch& launch);

struct Rule {
  i32 height, width, radius, mix_below, exchange_below, window, inverse_window;

  template <class T>
  HD Rule(const AutomatonArgs<T>& args, i32 radius)
      : height(args.height),
        width(args.width),
        radius(radius),
        mix_below(args.mix_below),
        exchange_below(args.exchange_below),
        window(2 * radius + 1),
        inverse_window((1 << 16) / window + 1) {}
};

// A cell's words for the steps from step - step % kStepsPerDraw on.
template <class T, class Int>
HD void draw_steps(const AutomatonArgs<T>& args, i64 scene, i64 step, Int y, Int x,
                   Like<u32, Int> (&words)[kStepsPerDraw]) {
  using Word = Like<u32, Int>;
  const Word row = convert<u32>(y) + static_cast<u32>(args.first_row);
  const Word cell = row * static_cast<u32>(args.width) + convert<u32>(x);
  random_words({args.seed, scene, Stage::kAutomaton}, cell, splat<Word>(step / kStepsPerDraw),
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

// The two cells whose mean is the next value: itself and the neighbour to mix, the neighbour twice
// to exchange, itself twice to stay.
template <class Int, class Word>
HD void choose_parents(const Rule& rule, Word word, Int self, Int neighbour, Int& first,
                       Int& second) {
  const Int chance = convert<i32>(word >> kChanceBits);
  second = chance < rule.exchange_below ? neighbour : self;
  first = chance < rule.mix_below ? self : second;
}

// Exact when both parents are one cell, and the same to the bit on every backend.
template <class Real>
HD Real offspring(Real first, Real second) {
  return (first + second) * splat<Real>(0.5);
}

}  // namespace hsiforge::BACKEND
