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
  i64 first_row;  // of a larger map, whose draws these rows take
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

// The two cells whose mean is the next value of (y, x): itself and the neighbour to mix, the
// neighbour twice to exchange, itself twice to stay. `locate(y, x)` gives a cell's address.
template <class Int, class Word, class Locate>
HD void choose_parents(const Rule& rule, Word word, Int y, Int x, Locate locate, Int& first,
                       Int& second) {
  const i32 neighbours = rule.window * rule.window - 1;
  const Int chance = convert<i32>(word >> kChanceBits);
  Int place = convert<i32>(word & 0xffff) * neighbours >> 16;
  place = place >= neighbours / 2 ? place + 1 : place;  // not the middle of the window
  const Int row = place * rule.inverse_window >> 16;    // place / window, exact up to kMaxRadius
  const Int column = place - row * rule.window;
  const Int self = locate(y, x);
  const Int neighbour = locate(clamp(y + row - rule.radius, Int{}, splat<Int>(rule.height - 1)),
                               clamp(x + column - rule.radius, Int{}, splat<Int>(rule.width - 1)));
  second = chance < rule.exchange_below ? neighbour : self;
  first = chance < rule.mix_below ? self : second;
}

// Exact when both parents are one cell, and the same to the bit on every backend.
template <class Real>
HD Real offspring(Real first, Real second) {
  return (first + second) * splat<Real>(0.5);
}

}  // namespace hsiforge::BACKEND
