// Texture: standard normal fields with spatial correlation, evaluated one pixel at a time.
//
// A field is a sum of octaves and white noise. An octave puts independent normals on the nodes of a
// triangular lattice and interpolates them, rescaled to unit variance. So a pixel's value is
// exactly normal, needs no neighbouring pixel, and costs the same at any correlation length.
#pragma once

#include "math/random.h"

namespace hsiforge::BACKEND {

constexpr int kOctaves = 2;

// Lattice coordinates count in 2^-16 of a node and wrap, so they are exact on every backend.
struct Lattice {
  i64 u_per_x, u_per_y, v_per_x, v_per_y;
};

struct Octave : Lattice {
  i64 amplitudes[4];  // of each of four fields, out of 2^24
};

// A corner of the triangle that holds a pixel.
template <class Word>
struct Corner {
  Word node;
  Like<float, Word> weight;
};

// Exact in double, where a vector's integer division would go lane by lane.
template <class Word>
HD Word row_of(Word pixel, i64 width) {
  if constexpr (Vector<Word>) {
    return convert<u32>(convert<i32>((convert<double>(convert<i32>(pixel)) + 0.5) * (1.0 / width)));
  } else {
    return pixel / static_cast<u32>(width);
  }
}

template <class Word>
struct Coordinates {
  Word u, v;
};

template <class Word>
HD Coordinates<Word> coordinates_of(const Lattice& lattice, i64 scene, Word y, Word x) {
  // Each scene shifts the lattice, so that no pixel is always a node.
  const u32 turn = static_cast<u32>(scene) + 1;
  const auto along = [&](i64 per_x, i64 per_y, u32 shift) {
    return x * static_cast<u32>(per_x) + y * static_cast<u32>(per_y) + turn * shift;
  };
  return {along(lattice.u_per_x, lattice.u_per_y, 0xC13Fu),
          along(lattice.v_per_x, lattice.v_per_y, 0x91E1u)};
}

template <class Word>
HD void find_corners(const Lattice& lattice, i64 scene, Word y, Word x,
                     Corner<Word> (&corners)[3]) {
  const Coordinates<Word> place = coordinates_of(lattice, scene, y, x);
  const Word u = place.u, v = place.v;
  const auto node = [&](Word du, Word dv) {
    return ((u >> 16) + du) << 16 | (((v >> 16) + dv) & 0xffff);
  };
  const auto fu = convert<float>(convert<i32>(u & 0xffff)),
             fv = convert<float>(convert<i32>(v & 0xffff));
  const auto far = lesser(fu, fv), middle = greater(fu, fv) - far, near = 65536 - greater(fu, fv);
  const auto norm = 1 / sqrt(near * near + middle * middle + far * far);
  const Word zero{}, one = zero + 1, along_u = fu > fv ? one : zero;
  corners[0] = {node(zero, zero), near * norm};
  corners[1] = {node(along_u, one - along_u), middle * norm};
  corners[2] = {node(one, one), far * norm};
}

template <class Word>
HD void draw_node(u64 seed, i64 scene, int material, int octave, Word node, Word (&words)[4]) {
  random_words({seed, scene, Stage::kTexture}, node, splat<Word>(material << 8 | octave), words);
}

HD float amplitude(const Octave& octave, int field) {
  return static_cast<i32>(octave.amplitudes[field]) * 0x1p-24f;
}

// What the octaves leave of a unit variance.
HD float white_amplitude(const Octave* octaves, int field) {
  float left = 1;
  UNROLL for (int o = 0; o < kOctaves; ++o) {
    left -= amplitude(octaves[o], field) * amplitude(octaves[o], field);
  }
  return sqrt(greater(left, 0.0f));
}

}  // namespace hsiforge::BACKEND
