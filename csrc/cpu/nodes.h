// The normals on a lattice's nodes around some pixels. Neighbours share their nodes, so each is
// drawn once and then looked up.
#pragma once

#include "cpu/transpose.h"
#include "math/texture.h"

namespace hsiforge::BACKEND {

struct Window {
  i64 y, x, height, width;
};

class NodeTable {
 public:
  using V = Simd<float>;
  using Word = Simd<u32>;

  void fill(u64 seed, i64 scene, int octave, const Lattice& lattice, const Window& window) {
    seed_ = seed, scene_ = scene, octave_ = octave, lattice_ = lattice;
    const auto corner = coordinates_of<u32>(lattice, scene, window.y, window.x);
    u_ = span(corner.u, lattice.u_per_x, lattice.u_per_y, window);
    v_ = span(corner.v, lattice.v_per_x, lattice.v_per_y, window);
    const i64 nodes = u_.count * v_.count;
    kept_ = nodes <= lesser<i64>(kMostNodes, 2 * window.height * window.width);
    for (int first = 0; kept_ && first < nodes; first += kTogether * kWide) {
      Word codes[kTogether];
      V normals[kTogether][4];
      for (int i = 0; i < kTogether; ++i) {
        const Word index = lane_numbers<Word>() + static_cast<u32>(first + i * kWide);
        const Word u = row_of(index, v_.count), v = index - u * static_cast<u32>(v_.count);
        codes[i] = (u + u_.first) << 16 | ((v + v_.first) & 0xffff);
      }
      draw(codes, normals);
      for (int i = 0; i < kTogether; ++i) keep(first + i * kWide, normals[i]);
    }
  }

  HD const Lattice& lattice() const { return lattice_; }

  HD void look_up(const Corner<Word> (&corners)[3], V (&normals)[3][4]) const {
    if (!kept_) return draw({corners[0].node, corners[1].node, corners[2].node}, normals);
    alignas(64) i32 places[3][kWide];
    UNROLL for (int c = 0; c < 3; ++c) {
      const Word u = ((corners[c].node >> 16) - u_.first) & 0xffff;
      const Word v = (corners[c].node - v_.first) & 0xffff;
      const Word index = lesser(u * static_cast<u32>(v_.count) + v, splat<Word>(kMostNodes - 1));
      store(places[c], convert<i32>(4 * index));
    }
    asm("" : "+m"(places));  // or each would be taken from its register, which is slower
    UNROLL for (int c = 0; c < 3; ++c) {
      V packs[4];
      UNROLL for (int i = 0; i < 4; ++i) packs[i] =
          load_packs<V>(normals_, places[c] + i * kWide / 4);
      const V low[2] = {alternate<0>(packs[0], packs[1]), alternate<0>(packs[2], packs[3])};
      const V high[2] = {alternate<1>(packs[0], packs[1]), alternate<1>(packs[2], packs[3])};
      normals[c][0] = alternate<0>(low[0], low[1]), normals[c][1] = alternate<0>(high[0], high[1]);
      normals[c][2] = alternate<1>(low[0], low[1]), normals[c][3] = alternate<1>(high[0], high[1]);
    }
  }

 private:
  static constexpr int kWide = kLanes<float>, kTogether = 3, kMostNodes = 1536;
  static constexpr auto kEachLane = std::make_integer_sequence<int, kWide>{};
  static_assert(kMostNodes % (kTogether * kWide) == 0);

  struct Span {
    u32 first;
    i64 count;
  };

  static Span span(u32 corner, i64 per_x, i64 per_y, const Window& window) {
    const i64 across = per_x * (window.width - 1), down = per_y * (window.height - 1);
    const i64 least = corner + lesser<i64>(across, 0) + lesser<i64>(down, 0);
    const i64 most = corner + greater<i64>(across, 0) + greater<i64>(down, 0);
    return {static_cast<u32>(least >> 16), (most >> 16) - (least >> 16) + 2};
  }

  // Every other lane of two vectors.
  template <int First>
  HD static V alternate(V a, V b) {
    return [=]<int... Lane>(std::integer_sequence<int, Lane...>) {
      return __builtin_shufflevector(a, b, (2 * Lane + First)...);
    }(kEachLane);
  }

  // Not inlined, so that a node is the same whether it is kept or not.
  [[gnu::noinline]] void draw(const Word (&codes)[kTogether], V (&normals)[kTogether][4]) const {
    Word words[kTogether][4];
    UNROLL for (int i = 0; i < kTogether; ++i)
        draw_node(seed_, scene_, 0, octave_, codes[i], words[i]);
    normal_quads(words, normals, kTogether);
  }

  HD void keep(int first, const V (&normals)[4]) {
    const auto half = [&]<int Half>() {
      const V even = interleaved<Half>(normals[0], normals[2], kEachLane);
      const V odd = interleaved<Half>(normals[1], normals[3], kEachLane);
      store(normals_ + 4 * first + 2 * Half * kWide, interleaved<0>(even, odd, kEachLane));
      store(normals_ + 4 * first + (2 * Half + 1) * kWide, interleaved<1>(even, odd, kEachLane));
    };
    half.operator()<0>(), half.operator()<1>();
  }

  alignas(64) float normals_[4 * kMostNodes];
  u64 seed_;
  i64 scene_;
  int octave_;
  Lattice lattice_;
  Span u_, v_;
  bool kept_;  // not where the nodes lie closer than the pixels
};

}  // namespace hsiforge::BACKEND
