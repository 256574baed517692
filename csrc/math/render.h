// The fused render: for each pixel and material, draw a code and a purity, run the generator, and
// add the spectrum to the pixel in proportion to its abundance.
#pragma once

#include "math/noise.h"
#include "math/texture.h"

namespace hsiforge::BACKEND {

constexpr int kMaxLayers = 4;
constexpr int kMaxWidth = 64;    // of every layer's input
constexpr int kRowPadding = 16;  // floats in the widest vector

// Each material has its own perceptron. A layer is a matrix [1 + inputs, padded outputs], the bias
// first, followed by a leaky ReLU. The first layer's inputs are the code and then the purity.
struct Network {
  const float* weights;  // [materials, size]: the layers in order
  i64 materials, size, layers, bands;
  i64 widths[kMaxLayers + 1];
  double slopes[kMaxLayers];  // each in [0, 1]
  ARGUMENTS(weights, materials, size, layers, bands, widths, slopes)
};

struct RenderArgs {
  const float* abundances;  // [count, pixels, materials]; null to keep the materials apart
  const float* scale;       // like `abundances`; null for 1
  const float* sigma;       // [count, bands]; null for no noise
  const i64* scenes;        // [count]
  const Octave* texture;    // [textures, materials, kOctaves], for the first four codes
  float* out;               // [count, pixels, bands]; kept apart, [count, pixels, materials, bands]
  i64 count, pixels, width;
  i64 origin;  // as in NoiseArgs
  u64 seed;
  double code_mass;  // erf(truncation / sqrt 2)
  double min_purity;
  // [count, 3]: each scene's own code_mass, 1 - min_purity, and which of several textures it has,
  // from 1, or 0 for none.
  const float* controls;
  i64 textures;
  Network network;
  ARGUMENTS(maybe(abundances), maybe(scale), maybe(sigma), scenes, maybe(texture), out, count,
            pixels, width, origin, seed, code_mass, min_purity, maybe(controls), textures, network)
};

void render(const RenderArgs& args, const Launch& launch);

HD NoiseArgs noise_of(const RenderArgs& args) {
  return {args.out,    args.sigma,         nullptr,   nullptr,    args.scenes, args.count,
          args.pixels, args.network.bands, args.seed, args.origin};
}

// How one scene of the batch draws its codes.
struct Draws {
  i64 scene;
  float code_mass, impurity;
  const Octave* texture;

  HD Draws(const RenderArgs& args, i64 n)
      : scene(args.scenes[n]),
        code_mass(args.code_mass),
        impurity(1 - args.min_purity),
        texture(args.texture) {
    if (!args.controls) return;
    const float* own = args.controls + 3 * n;
    code_mass = own[0], impurity = own[1];
    const bool textured = texture && own[2] >= 1 && own[2] <= args.textures;
    texture = textured
                  ? texture + (static_cast<i64>(own[2]) - 1) * args.network.materials * kOctaves
                  : nullptr;
  }
};

struct Layer {
  const float* bias;
  int inputs;
  i64 outputs, stride;
  float slope;

  HD Layer(const Network& network, int index, const float* start)
      : bias(start),
        inputs(network.widths[index]),
        outputs(network.widths[index + 1]),
        stride(round_up(outputs, kRowPadding)),
        slope(network.slopes[index]) {}

  HD const float* matrix() const { return bias + stride; }
  HD const float* end() const { return matrix() + inputs * stride; }
};

// What a material's spectrum is multiplied by, at `index` of the abundances.
HD float share_at(const RenderArgs& args, i64 index) {
  return (args.abundances ? args.abundances[index] : 1) * (args.scale ? args.scale[index] : 1);
}

// The words behind the generator's inputs 4 * group to 4 * group + 3, for one material of a pixel.
template <class Word>
HD void draw_inputs(const RenderArgs& args, i64 scene, Word pixel, int material, int group,
                    Word (&words)[4]) {
  random_words({args.seed, scene, Stage::kCodes}, pixel, splat<Word>(material << 8 | group), words);
}

template <class Real>
HD Real input_of_rank(const RenderArgs& args, const Draws& draws, int input, Real rank) {
  if (input + 1 < args.network.widths[0]) return truncated_normal(rank, draws.code_mass);
  return 1 - draws.impurity * (0.5f * rank + 0.5f);
}

}  // namespace hsiforge::BACKEND
