// A pixel's departure from the mixture of mean spectra, in the principal components of a real
// scene's.
//
// Four textured normal fields go through the WGAN's generator, which gives the pixel's codes. Every
// material in the pixel answers to those same codes by its own loadings. What they leave open comes
// from one of several Gaussian modes of the leading material, chosen by how well it suits the codes
// and the abundances.
#pragma once

#include "math/texture.h"

namespace hsiforge::BACKEND {

constexpr int kCodes = 4;
constexpr int kLattices = 5;  // the last is for the choice of mode and its first three normals
constexpr int kHidden = 32;
constexpr int kContext = 8;      // the codes, then four measures of the abundances
constexpr int kTail = 24;        // normals within a mode
constexpr int kComponents = 32;  // the last is the logarithm of the noise's gain
constexpr int kMostModes = 32;
constexpr float kHiddenSlope = 0.2f;
constexpr float kFarthest =
    3.5f;  // standard deviations from a mode, beyond which it is not extended

// The first row of each matrix here is a bias.
struct Variation {
  const float* steps;     // [kLattices, 4]: a Lattice at texture 1
  const float* variance;  // [materials, kLattices, kCodes]; the rest of 1 is white
  const float* first;     // [1 + kCodes + materials, kHidden]
  const float* second;    // [1 + kHidden, kHidden]
  const float* third;     // [1 + kHidden, 2 kCodes]: a shift and a gain for each code
  const float* measures;  // [materials, kContext - kCodes]
  const float* loadings;  // [materials, 1 + kCodes, kComponents]
  const float* trust;     // [materials]: the part of its variation that a pure pixel keeps
  const float* drift;     // [materials, materials]: of the weights, for each unit of impurity
  const float*
      brightness;      // [kComponents + materials]: of each component, 0, and each mean spectrum
  const i64* counts;   // [materials]: how many of its modes are in use
  const float* odds;   // [materials, modes]: the logarithm of a mode's weighted peak density
  const float* gates;  // [materials, modes, 1 + kContext, kContext], upper triangular: whitens
  const float* maps;   // [materials, modes, 1 + kContext + kTail, kComponents]
  i64 materials, modes;
  ARGUMENTS(steps, variance, first, second, third, measures, loadings, trust, drift, brightness,
            counts, odds, gates, maps, materials, modes)
};

struct ComponentsArgs {
  const float* abundances;  // [count, pixels, materials]
  const float* scale;       // like `abundances`; null for 1
  const i64* scenes;        // [count]
  float*
      rows;  // [count, pixels, kComponents - 1 + materials]: components, then weights of the means
  float* gain;   // [count, pixels]
  float* codes;  // [count, pixels, kCodes + 2]: the factors of the loadings, then the impurity
  i64 count, pixels, width;
  i64 origin;  // the first pixel's place in a larger scene
  u64 seed;
  double spread, impurity, texture;
  const float* controls;  // [count, 3]: each scene's own of those three
  Variation model;
  ARGUMENTS(abundances, maybe(scale), scenes, rows, gain, codes, count, pixels, width, origin, seed,
            spread, impurity, texture, maybe(controls), model)
};

void components(const ComponentsArgs& args, const Launch& launch);

struct Controls {
  float spread, impurity, texture;

  HD Controls(const ComponentsArgs& args, i64 n)
      : spread(args.controls ? args.controls[3 * n] : args.spread),
        impurity(args.controls ? args.controls[3 * n + 1] : args.impurity),
        texture(args.controls ? args.controls[3 * n + 2] : args.texture) {}
};

// What is kept of a pixel between choosing its mode and applying it. The modes' chances pass
// through the same places first.
enum Slot {
  kTailSlot = kContext,
  kModeSlot = kTailSlot + kTail,
  kOtherModeSlot,
  kBlendSlot,
  kImpuritySlot,
  kSizeSlot,
  kSlots
};
static_assert(kMostModes <= kSlots);

HD int leader_of(const float* abundances, int materials) {
  int leader = 0;
  for (int m = 1; m < materials; ++m) leader = abundances[m] > abundances[leader] ? m : leader;
  return leader;
}

HD Lattice stretched(const float* steps, float texture) {
  const auto step = [=](int i) {
    return static_cast<i64>(rint(lesser(greater(steps[i] / texture, -0x1p24f), 0x1p24f)));
  };
  return {step(0), step(1), step(2), step(3)};
}

// Turns white normals into textured ones, by the lattices from `first` up to `end`. `share(m)` is
// the abundance of material m, `nodes.lattice(o)` is lattice o stretched by the texture, and
// `nodes.normals(o, corners, normals)` gives the normals on three of its nodes.
template <class Real, class Word, class Share, class Nodes>
HD void add_lattices(const ComponentsArgs& args, i64 scene, float texture, int first, int end,
                     Word pixel, Share share, const Nodes& nodes, Real (&fields)[kCodes]) {
  if (!(texture > 0)) return;
  const Variation& model = args.model;
  const Word y = row_of(pixel, args.width), x = pixel - y * static_cast<u32>(args.width);
  Real sums[kCodes] = {}, used[kCodes] = {};
  NO_UNROLL for (int o = first; o < end; ++o) {
    Real variance[kCodes] = {}, normals[3][4];
    for (int m = 0; m < model.materials; ++m) {
      const float* own = model.variance + (m * kLattices + o) * kCodes;
      UNROLL for (int i = 0; i < kCodes; ++i) variance[i] += share(m) * own[i];
    }
    Corner<Word> corners[3];
    find_corners(nodes.lattice(o), scene, y, x, corners);
    nodes.normals(o, corners, normals);
    UNROLL for (int i = 0; i < kCodes; ++i) {
      Real value{};
      UNROLL for (int c = 0; c < 3; ++c) value += corners[c].weight * normals[c][i];
      sums[i] += sqrt(greater(variance[i], Real{})) * value;
      used[i] += variance[i];
    }
  }
  UNROLL for (int i = 0; i < kCodes; ++i) {
    fields[i] = sums[i] + sqrt(greater(1 - used[i], Real{})) * fields[i];
  }
}

// The WGAN's generator: replaces normals by codes.
template <class Real, class Share>
HD void generate_codes(const Variation& model, Share share, Real (&codes)[kCodes]) {
  constexpr int kTogether = 8;  // sums that do not wait for one another
  Real hidden[kHidden], out[2 * kCodes];
  UNROLL for (int start = 0; start < kHidden; start += kTogether) {
    Real sums[kTogether];
    const auto add = [&](int row, Real input) {
      UNROLL for (int j = 0; j < kTogether; ++j) sums[j] +=
          input * model.first[row * kHidden + start + j];
    };
    UNROLL for (int j = 0; j < kTogether; ++j) sums[j] = splat<Real>(model.first[start + j]);
    UNROLL for (int i = 0; i < kCodes; ++i) add(1 + i, codes[i]);
    for (int m = 0; m < model.materials; ++m) add(1 + kCodes + m, share(m));
    UNROLL for (int j = 0; j < kTogether; ++j) hidden[start + j] =
        leaky_relu(sums[j], kHiddenSlope);
  }
  UNROLL for (int k = 0; k < 2 * kCodes; ++k) out[k] = splat<Real>(model.third[k]);
  NO_UNROLL for (int start = 0; start < kHidden; start += kTogether) {
    Real sums[kTogether];
    UNROLL for (int j = 0; j < kTogether; ++j) sums[j] = splat<Real>(model.second[start + j]);
    UNROLL for (int i = 0; i < kHidden; ++i) {
      UNROLL for (int j = 0; j < kTogether; ++j) sums[j] +=
          hidden[i] * model.second[(1 + i) * kHidden + start + j];
    }
    UNROLL for (int j = 0; j < kTogether; ++j) {
      const Real unit = leaky_relu(sums[j], kHiddenSlope);
      UNROLL for (int k = 0; k < 2 * kCodes; ++k) out[k] +=
          unit * model.third[(1 + start + j) * 2 * kCodes + k];
    }
  }
  UNROLL for (int i = 0; i < kCodes; ++i) codes[i] = out[i] + codes[i] * out[kCodes + i];
}

// Entry j of the context, in a mode's standard deviations from its centre. `entry(row)` takes
// entry j from a row of the mode's gate. Lanes may lie along j, or along pixels.
template <class Index, class Context, class Load>
HD auto whitened(const Variation& model, i64 mode, Index j, Context context, Load entry) {
  const float* gate = model.gates + mode * (1 + kContext) * kContext;
  auto sum = entry(gate);
  UNROLL for (int i = 0; i < kContext; ++i) {
    sum = i <= j ? sum + context(i) * entry(gate + (1 + i) * kContext) : sum;
  }
  return sum;
}

// The modes' chances lie end to end, and a narrow window falls on them at random. Where it covers
// two they are blended, so that rounding cannot make two processors disagree on a pixel.
template <class Real, class Slots>
HD void choose_mode(const Variation& model, int leader, const Real (&context)[kContext], Real draw,
                    Slots slot) {
  constexpr float kWindow = 1.0f / 64, kLeastChance = 0.01f;
  const int count = clamp<i64>(model.counts[leader], 1, model.modes);
  Real best = splat<Real>(-0x1p100f), total{};
  for (int k = 0; k < count; ++k) {
    Real distance{};
    UNROLL for (int j = 0; j < kContext; ++j) {
      const Real z = whitened(
          model, leader * model.modes + k, j, [&](int i) { return context[i]; },
          [=](const float* row) { return splat<Real>(row[j]); });
      distance += z * z;
    }
    slot(k) = model.odds[leader * model.modes + k] - 0.5f * distance;
    best = greater(slot(k), best);
  }
  for (int k = 0; k < count; ++k) {
    total += slot(k) =
        greater(exp(greater(slot(k) - best, splat<Real>(-9))) - kLeastChance, Real{});
  }
  const Real low = draw * (total - kWindow), high = low + kWindow;
  Real start{}, most{}, next{}, mode{}, other{};
  for (int k = 0; k < count; ++k) {
    const Real end = start + slot(k), cover = lesser(end, high) - greater(start, low);
    other = cover > most ? mode : cover > next ? splat<Real>(k) : other;
    mode = cover > most ? splat<Real>(k) : mode;
    next = greater(lesser(cover, most), next), most = greater(cover, most);
    start = end;
  }
  slot(kModeSlot) = mode, slot(kOtherModeSlot) = other, slot(kBlendSlot) = next / (most + next);
}

// Fills the slots of pixels that share a leader. `slot(i)` is a reference to one.
template <class Real, class Word, class Share, class Nodes, class Slots>
HD void draw_pixels(const ComponentsArgs& args, i64 n, Word pixel, int leader, Share share,
                    const Nodes& nodes, Slots slot) {
  const Variation& model = args.model;
  const Controls controls(args, n);
  const Stream stream{args.seed, args.scenes[n], Stage::kModes};
  Word words[2][4];
  Real codes[kCodes], context[kContext] = {}, doubt{};
  random_words(stream, pixel, splat<Word>(0), words[0]);
  normal_quad(words[0], codes);
  add_lattices(args, stream.scene, controls.texture, 0, kLattices - 1, pixel, share, nodes, codes);
  generate_codes(model, share, codes);
  UNROLL for (int i = 0; i < kCodes; ++i) context[i] = codes[i];
  for (int m = 0; m < model.materials; ++m) {
    const Real a = share(m);
    UNROLL for (int i = kCodes; i < kContext; ++i) {
      context[i] += a * model.measures[m * (kContext - kCodes) + i - kCodes];
    }
    doubt += a * a * (a * a) * (1 - model.trust[m]);
  }
  Real leading[kCodes];
  random_words(stream, pixel, splat<Word>(1), words[0]);
  normal_quad(words[0], leading);
  add_lattices(args, stream.scene, controls.texture, kLattices - 1, kLattices, pixel, share, nodes,
               leading);
  choose_mode(model, leader, context, 0.5f * rank_of_normal(leading[3]) + 0.5f, slot);
  UNROLL for (int i = 0; i < kContext; ++i) slot(i) = context[i];
  for (int first = 0; first < kTail; first += 8) {
    Real normals[2][4];
    UNROLL for (int d = 0; d < 2; ++d)
        random_words(stream, pixel, splat<Word>(2 + first / 4 + d), words[d]);
    normal_quads(words, normals, 2);
    UNROLL for (int i = 0; i < 8; ++i) slot(kTailSlot + first + i) = normals[i / 4][i % 4];
  }
  // The first normal, which a textured one replaces, is left to decide the purity.
  slot(kImpuritySlot) = controls.impurity * (0.5f * rank_of_normal(Real{slot(kTailSlot)}) + 0.5f);
  slot(kSizeSlot) = controls.spread * (1 - doubt);
  UNROLL for (int i = 0; i < 3; ++i) slot(kTailSlot + i) = leading[i];
}

HD float weight_at(const ComponentsArgs& args, i64 index) {
  return args.abundances[index] * (args.scale ? args.scale[index] : 1);
}

// Some of one pixel's components, before its size. `part(row)` takes them from a row of a table, as
// a Part that can be added and scaled; `slot(i)` is the pixel's; and `whiten(mode, z)` fills z with
// its whitened context, held within kFarthest.
template <class Part, class Load, class Slots, class Whiten>
HD Part components_of(const ComponentsArgs& args, i64 pixel, int leader, Load part, Slots slot,
                      Whiten whiten) {
  constexpr int kFewMaterials = 6;  // which cost less to add than to skip at random
  const Variation& model = args.model;
  Part sum{};
  for (int m = 0; m < model.materials; ++m) {
    const float weight = weight_at(args, pixel * model.materials + m);
    if (model.materials > kFewMaterials && weight == 0) continue;
    const float* loading = model.loadings + m * (1 + kCodes) * kComponents;
    Part own = part(loading);
    UNROLL for (int i = 0; i < kCodes; ++i) own += slot(i) * part(loading + (1 + i) * kComponents);
    sum += weight * own;
  }
  const float blend = slot(kBlendSlot);
  NO_UNROLL for (int other = 0; other <= (blend > 0); ++other) {
    const i64 mode = leader * model.modes + static_cast<int>(slot(kModeSlot + other));
    const float* map = model.maps + mode * (1 + kContext + kTail) * kComponents;
    float z[kContext];
    whiten(mode, z);
    Part parts[2] = {part(map), Part{}};
    UNROLL for (int i = 0; i < kTail; ++i) {
      parts[i % 2] += slot(kTailSlot + i) * part(map + (1 + kContext + i) * kComponents);
    }
    UNROLL for (int j = 0; j < kContext; ++j) parts[j % 2] +=
        z[j] * part(map + (1 + j) * kComponents);
    parts[0] += parts[1];
    sum += (other ? blend : 1 - blend) * parts[0];
  }
  return sum;
}

// The factor on a pixel's components, which together brighten it by `change`. It is cut short where
// they would leave the pixel nearly black.
HD float size_of(const ComponentsArgs& args, i64 pixel, float size, float change) {
  constexpr float kMostDimming = 0.95f;
  float mean = 0;
  for (int m = 0; m < args.model.materials; ++m) {
    mean +=
        weight_at(args, pixel * args.model.materials + m) * args.model.brightness[kComponents + m];
  }
  const float most = kMostDimming * greater(mean, 0.0f);
  return size * change < -most ? most / -change : size;
}

template <class Real>
HD Real within(Real x, float most) {
  return clamp(x, splat<Real>(-most), splat<Real>(most));
}

template <class Real>
HD Real gain_of(Real logarithm) {
  return exp(within(logarithm, 3));
}

// The weight of a material's mean spectrum. An impure material holds some of its usual neighbours.
HD float weight_of(const ComponentsArgs& args, i64 pixel, int material, float impurity) {
  const int materials = args.model.materials;
  float drift = 0;
  for (int m = 0; impurity > 0 && m < materials; ++m) {
    drift += weight_at(args, pixel * materials + m) * args.model.drift[m * materials + material];
  }
  return weight_at(args, pixel * materials + material) + impurity * drift;
}

// Entry i of what is written to `codes`.
template <class Slots>
HD float code_of(int i, float size, Slots slot) {
  return i == 0 ? size : i <= kCodes ? size * slot(i - 1) : slot(kImpuritySlot);
}

}  // namespace hsiforge::BACKEND
