// A thread renders a block of pixels one material at a time, adding into sums that stay in its
// cache. Only the pixels that hold some of a material go through that material's network.
#include "math/render.h"

#include "cpu/noise.h"
#include "cpu/parallel.h"
#include "cpu/tile.h"

namespace hsiforge::BACKEND {
namespace {

using V = Simd<float>;
using Word = Simd<u32>;
constexpr int kWide = kLanes<float>;
constexpr int kMaxBlock = 256;
constexpr i64 kBlockFloats = 32 * 1024;  // sums that leave half of a small L2 cache to the rest
constexpr int kBatch = 32;  // pixels that pass through the layers together, within the L1 cache
constexpr int kActivationStride = kMaxWidth + kRowPadding;  // odd in cache lines: no set conflicts
static_assert(kBatch % kWide == 0 && kBatch % kTileRows == 0);

// The pixels of a block that hold one material. The list is padded with a row that nobody reads.
struct Members {
  int count;
  u32 rows[kMaxBlock + kBatch];
  float shares[kMaxBlock + kBatch];
};

// Runs `layer` on x[row, k] and calls emit(row, first output, values) for each vector of results.
template <i64 RowStride, i64 DepthStride, class Emit>
HD void apply_layer(const Layer layer, const float* x, int rows, Ahead& given, Emit emit) {
  Ahead ahead = given;
  for_column_tiles(divide_up(layer.outputs, kWide), [&]<int Vectors>(i64 first) {
    const i64 column = first * kWide;
    for (int row = 0; row < rows; row += kTileRows) {
      ahead.fetch(kTileRows * kWide / 16);  // a third of the lines that a whole tile fills
      V sums[kTileRows][Vectors];
      UNROLL for (int r = 0; r < kTileRows; ++r) {
        UNROLL for (int v = 0; v < Vectors; ++v) sums[r][v] =
            load<V>(layer.bias + column + v * kWide);
      }
      accumulate_tile(sums, x + row * RowStride, RowStride, DepthStride, layer.matrix() + column,
                      layer.stride, layer.inputs);
      UNROLL for (int r = 0; r < kTileRows; ++r) {
        UNROLL for (int v = 0; v < Vectors; ++v) {
          emit(row + r, column + v * kWide, leaky_relu(sums[r][v], layer.slope));
        }
      }
    }
  });
  given = ahead;
}

template <i64 RowStride, i64 DepthStride>
[[gnu::noinline]] void hidden_layer(const Layer& layer, const float* x, int rows, float* to) {
  Ahead none(x, 0);
  apply_layer<RowStride, DepthStride>(layer, x, rows, none, [=](int row, i64 column, V values) {
    store(to + row * kActivationStride + column, values);
  });
}

[[gnu::noinline]] void output_layer(const Layer& layer, const float* x, int rows,
                                    const u32* targets, const float* shares, float* sums,
                                    Ahead& ahead) {
  const i64 stride = layer.stride;
  apply_layer<kActivationStride, 1>(layer, x, rows, ahead, [=](int row, i64 column, V values) {
    float* sum = sums + targets[row] * stride + column;
    store(sum, load<V>(sum) + shares[row] * values);
  });
}

// Drawing goes stage by stage over the batch: each stage is one long chain of dependent
// instructions, and the processor can overlap several only when they follow each other closely.
constexpr int kBatchVectors = kBatch / kWide;

// Turns white normal fields into textured ones.
void add_texture(const RenderArgs& args, const Draws draws, int material, const Word* pixels,
                 int vectors, V (*fields)[4]) {
  const Octave* octaves = draws.texture + material * kOctaves;
  Corner<Word> corners[kOctaves][kBatchVectors][3];
  for (int v = 0; v < vectors; ++v) {
    const Word y = row_of(pixels[v], args.width), x = pixels[v] - y * static_cast<u32>(args.width);
    for (int o = 0; o < kOctaves; ++o) find_corners(octaves[o], draws.scene, y, x, corners[o][v]);
  }
  for (int i = 0; i < 4; ++i) {
    const float white = white_amplitude(octaves, i);
    for (int v = 0; v < vectors; ++v) fields[v][i] *= white;
  }
  for (int o = 0; o < kOctaves; ++o) {
    float amplitudes[4];
    for (int i = 0; i < 4; ++i) amplitudes[i] = amplitude(octaves[o], i);
    Word words[3 * kBatchVectors][4];
    V normals[3 * kBatchVectors][4];
    for (int c = 0; c < 3 * vectors; ++c) {
      draw_node(args.seed, draws.scene, material, o, corners[o][c / 3][c % 3].node, words[c]);
    }
    normal_quads(words, normals, 3 * vectors);
    for (int v = 0; v < vectors; ++v) {
      UNROLL for (int i = 0; i < 4; ++i) {
        V sum{};
        UNROLL for (int c = 0; c < 3; ++c) sum += corners[o][v][c].weight * normals[3 * v + c][i];
        fields[v][i] += amplitudes[i] * sum;
      }
    }
  }
}

// Fills inputs[input, vector of pixels].
void draw_batch(const RenderArgs& args, const Draws draws, int material, const Word* pixels,
                int vectors, V (*inputs)[kBatchVectors]) {
  const int count = args.network.widths[0];
  for (int group = 0; 4 * group < count; ++group) {
    Word words[kBatchVectors][4];
    for (int v = 0; v < vectors; ++v)
      draw_inputs(args, draws.scene, pixels[v], material, group, words[v]);
    if (group == 0 && draws.texture) {
      V fields[kBatchVectors][4];
      normal_quads(words, fields, vectors);
      add_texture(args, draws, material, pixels, vectors, fields);
      for (int i = 0; i < 4 * vectors; ++i)
        inputs[i % 4][i / 4] = rank_of_normal(fields[i / 4][i % 4]);
    } else {
      for (int i = 0; i < 4 * vectors; ++i)
        inputs[4 * group + i % 4][i / 4] = rank_of_word(words[i / 4][i % 4]);
    }
  }
  for (int input = 0; input < count; ++input) {
    for (int v = 0; v < vectors; ++v)
      inputs[input][v] = input_of_rank(args, draws, input, inputs[input][v]);
  }
}

// Adds one material's spectra to sums[row, :] for its members.
void add_material(const RenderArgs& args, const Draws draws, i64 first_pixel, int material,
                  const Members& members, float* sums, Ahead& ahead) {
  const Network& network = args.network;
  V inputs[kMaxWidth][kBatchVectors];
  alignas(64) float activations[2][kBatch * kActivationStride];
  for (int first = 0; first < members.count; first += kBatch) {
    const int rows = lesser(kBatch, members.count - first);
    const int vectors = divide_up(round_up(rows, kTileRows), kWide);
    Word pixels[kBatchVectors];
    for (int v = 0; v < vectors; ++v) {
      pixels[v] = load<Word>(members.rows + first + v * kWide) + static_cast<u32>(first_pixel);
    }
    draw_batch(args, draws, material, pixels, vectors, inputs);
    Layer layer(network, 0, network.weights + material * network.size);
    hidden_layer<1, kBatch>(layer, reinterpret_cast<const float*>(inputs), rows, activations[0]);
    for (int index = 1; index < network.layers; ++index) {
      layer = Layer(network, index, layer.end());
      const float* x = activations[(index - 1) % 2];
      if (index + 1 < network.layers) {
        hidden_layer<kActivationStride, 1>(layer, x, rows, activations[index % 2]);
      } else {
        output_layer(layer, x, rows, members.rows + first, members.shares + first, sums, ahead);
      }
    }
  }
}

// `first` is the material's place in the abundances of the block's first pixel.
void list_members(const RenderArgs& args, i64 first, int rows, Members& members) {
  int count = 0;
  for (int row = 0; row < rows; ++row) {
    const float share = share_at(args, first + row * args.network.materials);
    members.rows[count] = row;
    members.shares[count] = share;
    count += share != 0;  // a NaN is a member, and spoils its own pixel only
  }
  members.count = count;
  for (int i = count; i < round_up(count, kBatch); ++i)
    members.rows[i] = rows, members.shares[i] = 0;
}

void copy_rows(const float* from, i64 from_stride, float* to, i64 to_stride, int rows, i64 bands) {
  for (int row = 0; row < rows; ++row) {
    __builtin_memcpy(to + row * to_stride, from + row * from_stride, bands * sizeof(float));
  }
}

}  // namespace

void render(const RenderArgs& args, const Launch& launch) {
  const i64 materials = args.network.materials, bands = args.network.bands;
  const i64 stride = round_up(bands, kRowPadding);
  const i64 block = clamp<i64>(kBlockFloats / stride / kBatch * kBatch, kBatch, kMaxBlock);
  const i64 blocks = divide_up(args.pixels, block);
  const Scratch<float> scratch(launch.threads, (block + 1) * stride);

  parallel_for(launch.threads, args.count * blocks, [&](i64 item, int thread) {
    const i64 n = item / blocks, first = item % blocks * block, pixel = n * args.pixels + first;
    const int rows = lesser(block, args.pixels - first);
    const bool apart = !args.abundances;
    float* sums = scratch[thread];
    Members members;
    Ahead ahead(args.out + pixel * bands, apart ? 0 : rows * bands);
    for (int material = 0; material < materials; ++material) {
      if (apart || material == 0) __builtin_memset(sums, 0, (rows + 1) * stride * sizeof(float));
      list_members(args, pixel * materials + material, rows, members);
      add_material(args, Draws(args, n), args.origin + first, material, members, sums, ahead);
      if (apart) {
        copy_rows(sums, stride, args.out + (pixel * materials + material) * bands,
                  materials * bands, rows, bands);
      }
    }
    if (apart) return;
    if (args.sigma) {
      add_noise_to_rows(noise_of(args), n, first, rows, sums, stride);
    } else {
      copy_rows(sums, stride, args.out + pixel * bands, bands, rows, bands);
    }
  });
}

}  // namespace hsiforge::BACKEND
