// A block renders 64 pixels. Each warp owns 8 of them, with its lanes along a layer's outputs, so
// the sums over materials stay in registers and their stores coalesce. Weights pass through shared
// memory, where all the warps use them.
#include "cuda/launch.h"
#include "math/render.h"

namespace hsiforge::BACKEND {
namespace {

constexpr int kRows = 8;
constexpr int kBlock = kWarps * kRows;
constexpr int kMaxColumns = 7;  // per lane: 224 bands, which holds most sensors in one slab
constexpr int kStagedRows = 32;

struct Shared {
  // [input, pixel]. Four more floats a row put neighbouring lanes' 16-byte stores in other banks.
  alignas(16) float activations[kMaxWidth][kBlock + 4];
  float weights[kStagedRows * kMaxColumns * kWarp];
  unsigned present;  // a bit for each material that some pixel of the block holds
};

// The layer's outputs first + lane + 32 c for this warp's pixels. The whole block must call it.
template <int Columns>
DEVICE void apply_layer(const Layer& layer, i64 first, Shared& shared, float (&y)[Columns][kRows]) {
  constexpr int kSpan = Columns * kWarp;
  const int lane = threadIdx.x % kWarp, warp = threadIdx.x / kWarp;
  const auto weight = [&](const float* row, int c) {
    const i64 column = first + c * kWarp + lane;
    return column < layer.outputs ? row[column] : 0.0f;
  };
  UNROLL for (int c = 0; c < Columns; ++c) {
    const float bias = weight(layer.bias, c);
    UNROLL for (int r = 0; r < kRows; ++r) y[c][r] = bias;
  }
  for (int start = 0; start < layer.inputs; start += kStagedRows) {
    const int depth = lesser(kStagedRows, layer.inputs - start);
    __syncthreads();
    for (int k = warp; k < depth; k += kWarps) {
      UNROLL for (int c = 0; c < Columns; ++c) {
        shared.weights[k * kSpan + c * kWarp + lane] =
            weight(layer.matrix() + (start + k) * layer.stride, c);
      }
    }
    __syncthreads();
    for (int k = 0; k < depth; ++k) {
      const auto x = load_pack<kRows>(&shared.activations[start + k][warp * kRows]);
      UNROLL for (int c = 0; c < Columns; ++c) {
        const float w = shared.weights[k * kSpan + c * kWarp + lane];
        UNROLL for (int r = 0; r < kRows; ++r) y[c][r] += x[r] * w;
      }
    }
  }
  UNROLL for (int c = 0; c < Columns; ++c) {
    UNROLL for (int r = 0; r < kRows; ++r) y[c][r] = leaky_relu(y[c][r], layer.slope);
  }
  __syncwarp();  // the warp is done with its activations, and may replace them
}

template <int Columns>
DEVICE void hidden_layer(const Layer& layer, Shared& shared) {
  float y[Columns][kRows];
  apply_layer(layer, 0, shared, y);
  UNROLL for (int c = 0; c < Columns; ++c) {
    Pack<float, kRows> values;
    UNROLL for (int r = 0; r < kRows; ++r) values[r] = y[c][r];
    store_pack(&shared.activations[c * kWarp + threadIdx.x % kWarp][threadIdx.x / kWarp * kRows],
               values);
  }
}

// The generator's inputs for the warp's pixels from `first`. Four lanes, kRows apart, share a
// pixel.
DEVICE void draw_rows(const RenderArgs& args, const Draws draws, u32 first, int material,
                      Shared& shared) {
  const int part = threadIdx.x % kWarp / kRows, row = threadIdx.x % kRows;
  const u32 pixel = first + row;
  float fields[4] = {};
  if (draws.texture) {
    // Parts 0 to 2 take a corner of each octave's triangle, and part 3 the white noise.
    const Octave* octaves = draws.texture + material * kOctaves;
    const u32 y = row_of(pixel, args.width), x = pixel - y * args.width;
    UNROLL for (int o = 0; o < kOctaves; ++o) {
      if (part == 3 && o > 0) break;
      Corner<u32> corners[3];
      find_corners(octaves[o], draws.scene, y, x, corners);
      const Corner<u32> corner = part == 0 ? corners[0] : part == 1 ? corners[1] : corners[2];
      u32 words[4];
      float normals[4];
      part < 3 ? draw_node(args.seed, draws.scene, material, o, corner.node, words)
               : draw_inputs(args, draws.scene, pixel, material, 0, words);
      normal_quad(words, normals);
      UNROLL for (int i = 0; i < 4; ++i) {
        fields[i] += normals[i] * (part < 3 ? corner.weight * amplitude(octaves[o], i)
                                            : white_amplitude(octaves, i));
      }
    }
    UNROLL for (int i = 0; i < 4; ++i) {
      fields[i] += __shfl_xor_sync(~0u, fields[i], kRows);
      fields[i] += __shfl_xor_sync(~0u, fields[i], 2 * kRows);
    }
  }
  for (int group = part; 4 * group < args.network.widths[0]; group += kWarp / kRows) {
    u32 words[4];
    draw_inputs(args, draws.scene, pixel, material, group, words);
    UNROLL for (int i = 0; i < 4; ++i) {
      const float rank =
          group == 0 && draws.texture ? rank_of_normal(fields[i]) : rank_of_word(words[i]);
      shared.activations[4 * group + i][threadIdx.x / kWarp * kRows + row] =
          input_of_rank(args, draws, 4 * group + i, rank);
    }
  }
}

// One material's spectra, from band `first_band`, for the warp's pixels from `pixel`.
template <int Columns>
DEVICE void generate(const RenderArgs& args, const Draws draws, i64 pixel, int material,
                     i64 first_band, Shared& shared, float (&spectra)[Columns][kRows]) {
  const Network& network = args.network;
  draw_rows(args, draws, args.origin + pixel, material, shared);
  Layer layer(network, 0, network.weights + material * network.size);
  for (int index = 1; index < network.layers; ++index) {
    layer.outputs <= kWarp ? hidden_layer<1>(layer, shared)
                           : hidden_layer<kMaxWidth / kWarp>(layer, shared);
    layer = Layer(network, index, layer.end());
  }
  apply_layer(layer, first_band, shared, spectra);
}

template <int Columns>
DEVICE void store_rows(const float (&values)[Columns][kRows], float* out, i64 stride, i64 rows,
                       i64 first_band, i64 bands) {
  UNROLL for (int r = 0; r < kRows; ++r) {
    UNROLL for (int c = 0; c < Columns; ++c) {
      const i64 band = first_band + c * kWarp + threadIdx.x % kWarp;
      if (r < rows && band < bands) out[r * stride + band] = values[c][r];
    }
  }
}

template <int Columns>
DEVICE void add_noise_to(float (&sums)[Columns][kRows], const RenderArgs& args, i64 n, i64 pixel,
                         i64 first_band) {
  UNROLL for (int c = 0; c < Columns; ++c) {
    const u32 band = first_band + c * kWarp + threadIdx.x % kWarp;
    if (band >= args.network.bands) continue;
    UNROLL for (int r = 0; r < kRows; r += kQuad) {
      add_noise_to_quad(noise_of(args), n, pixel + r, band, sums[c] + r);
    }
  }
}

DEVICE unsigned materials_present(const float* abundances, int pixels, int materials,
                                  Shared& shared) {
  __syncthreads();
  if (threadIdx.x == 0) shared.present = 0;
  __syncthreads();
  unsigned seen = 0;
  for (int i = threadIdx.x; i < pixels * materials; i += kThreads) {
    if (abundances[i] != 0) seen |= 1u << i % materials;
  }
  if (seen) atomicOr(&shared.present, seen);
  __syncthreads();
  return shared.present;
}

template <int Columns>
KERNEL render_kernel(const __grid_constant__ RenderArgs args, i64 blocks, i64 slabs) {
  __shared__ Shared shared;
  const int materials = args.network.materials;
  const i64 bands = args.network.bands;
  for (i64 item = blockIdx.x; item < args.count * blocks * slabs; item += gridDim.x) {
    const i64 first_band = item % slabs * Columns * kWarp, n = item / slabs / blocks;
    const i64 block_pixel = item / slabs % blocks * kBlock;
    const i64 pixel = block_pixel + threadIdx.x / kWarp * kRows, rows = args.pixels - pixel;
    const i64 flat = n * args.pixels + pixel;
    const unsigned present =
        args.abundances
            ? materials_present(args.abundances + (n * args.pixels + block_pixel) * materials,
                                lesser<i64>(kBlock, args.pixels - block_pixel), materials, shared)
            : ~0u;
    float sums[Columns][kRows] = {};
    for (int material = 0; material < materials; ++material) {
      if (!(present >> material & 1)) continue;
      float spectra[Columns][kRows];
      generate(args, Draws(args, n), pixel, material, first_band, shared, spectra);
      UNROLL for (int r = 0; r < kRows; ++r) {
        const float share = r < rows ? share_at(args, (flat + r) * materials + material) : 0;
        UNROLL for (int c = 0; c < Columns; ++c) {
          sums[c][r] = (args.abundances ? sums[c][r] : 0) + share * spectra[c][r];
        }
      }
      if (!args.abundances) {
        store_rows(sums, args.out + (flat * materials + material) * bands, materials * bands, rows,
                   first_band, bands);
      }
    }
    if (args.sigma) add_noise_to(sums, args, n, pixel, first_band);
    if (args.abundances) store_rows(sums, args.out + flat * bands, bands, rows, first_band, bands);
  }
}

}  // namespace

void render(const RenderArgs& args, const Launch& launch) {
  const i64 blocks = divide_up(args.pixels, kBlock), wanted = divide_up(args.network.bands, kWarp);
  const i64 slabs = divide_up(wanted, kMaxColumns), columns = divide_up(wanted, slabs);
  const auto kernel = columns <= 2   ? render_kernel<2>
                      : columns <= 5 ? render_kernel<5>
                                     : render_kernel<kMaxColumns>;
  launch_blocks(launch, args.count * blocks * slabs, kernel, args, blocks, slabs);
}

}  // namespace hsiforge::BACKEND
