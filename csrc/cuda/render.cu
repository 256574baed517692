// A block renders a run of pixels one material at a time. That material's last layer, which is
// nearly all of its weights, stays in shared memory for the whole run, and only the pixels that
// hold the material go through it. A warp takes 8 of them at once, with its lanes along a layer's
// outputs. The sums over materials are kept in the output, which leaves the registers to one layer.
#include "cuda/launch.h"
#include "math/render.h"

namespace hsiforge::BACKEND {
namespace {

constexpr int kRows = 8;
constexpr int kRun = kThreads;
constexpr int kMaxColumns = 7;  // per lane: 224 bands, which holds most sensors in one slab
constexpr int kResidentBlocks = 2;

using Rows = Pack<float, kRows>;

struct Member {
  float share;
  short row;   // within the run
  bool begun;  // whether an earlier material has written it
};

// Followed by the last layer, [1 + inputs, Columns * kWarp].
struct Shared {
  Rows activations[kWarps][kMaxWidth];
  Member members[kRun];
  unsigned count;

  DEVICE float* last_layer() { return reinterpret_cast<float*>(this + 1); }
};

// A slab of bands of a run of pixels.
struct Run {
  i64 n, first, first_band;
  int pixels, bands;
};

// A layer's outputs lane + 32 c for the warp's pixels. `weight(k, c)` is from its row k.
template <int Columns, class Weight>
DEVICE void apply_layer(const Layer& layer, const Rows* inputs, Weight weight,
                        float (&y)[Columns][kRows]) {
  __syncwarp();
  UNROLL for (int c = 0; c < Columns; ++c) {
    const float bias = weight(0, c);
    UNROLL for (int r = 0; r < kRows; ++r) y[c][r] = bias;
  }
  _Pragma("unroll 2") for (int k = 0; k < layer.inputs; ++k) {
    const Rows x = inputs[k];
    UNROLL for (int c = 0; c < Columns; ++c) {
      const float w = weight(1 + k, c);
      UNROLL for (int r = 0; r < kRows; ++r) y[c][r] += x[r] * w;
    }
  }
  UNROLL for (int c = 0; c < Columns; ++c) {
    UNROLL for (int r = 0; r < kRows; ++r) y[c][r] = leaky_relu(y[c][r], layer.slope);
  }
  __syncwarp();  // the warp is done with its activations, and may replace them
}

// These few weights come through the cache.
template <int Columns>
DEVICE void hidden_layer(const Layer& layer, Rows* activations) {
  const int lane = threadIdx.x % kWarp, stride = layer.stride, last = layer.outputs - 1;
  float y[Columns][kRows];
  apply_layer(
      layer, activations,
      [&](int k, int c) { return layer.bias[k * stride + lesser(c * kWarp + lane, last)]; }, y);
  UNROLL for (int c = 0; c < Columns; ++c) {
    Rows values;
    UNROLL for (int r = 0; r < kRows; ++r) values[r] = y[c][r];
    activations[c * kWarp + lane] = values;
  }
}

// The generator's inputs for the warp's pixels. Four lanes, kRows apart, share one.
DEVICE void draw_rows(const RenderArgs& args, const Draws draws, u32 pixel, int material,
                      Rows* activations) {
  const int part = threadIdx.x % kWarp / kRows, row = threadIdx.x % kRows;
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
      activations[4 * group + i][row] = input_of_rank(args, draws, 4 * group + i, rank);
    }
  }
}

template <int Columns>
DEVICE void stage_last_layer(const Network& network, int material, const Run& run, Shared& shared) {
  Layer layer(network, 0, network.weights + material * network.size);
  for (int index = 1; index < network.layers; ++index) layer = Layer(network, index, layer.end());
  for (int k = threadIdx.x / kWarp; k <= layer.inputs; k += kWarps) {
    UNROLL for (int c = 0; c < Columns; ++c) {
      const int band = c * kWarp + threadIdx.x % kWarp;
      shared.last_layer()[k * Columns * kWarp + band] =
          band < run.bands ? layer.bias[k * layer.stride + run.first_band + band] : 0;
    }
  }
}

// Adds one material to up to kRows members.
template <int Columns>
DEVICE void add_material(const RenderArgs& args, const Run& run, int material,
                         const Member* members, int count, Shared& shared) {
  const Network& network = args.network;
  const int lane = threadIdx.x % kWarp;
  Rows* activations = shared.activations[threadIdx.x / kWarp];
  const u32 pixel = args.origin + run.first + members[lesser(lane % kRows, count - 1)].row;
  draw_rows(args, Draws(args, run.n), pixel, material, activations);
  Layer layer(network, 0, network.weights + material * network.size);
  for (int index = 1; index < network.layers; ++index) {
    layer.outputs <= kWarp ? hidden_layer<1>(layer, activations)
                           : hidden_layer<kMaxWidth / kWarp>(layer, activations);
    layer = Layer(network, index, layer.end());
  }
  const float* weights = shared.last_layer() + lane;
  float spectra[Columns][kRows];
  apply_layer(
      layer, activations, [=](int k, int c) { return weights[(k * Columns + c) * kWarp]; },
      spectra);
  UNROLL for (int r = 0; r < kRows; ++r) {
    if (r >= count) break;
    const Member member = members[r];
    const i64 flat = run.n * args.pixels + run.first + member.row;
    const i64 row = args.abundances ? flat : flat * network.materials + material;
    float* out = args.out + row * network.bands + run.first_band + lane;
    float sums[Columns];
    UNROLL for (int c = 0; c < Columns; ++c) {
      sums[c] = member.begun && c * kWarp + lane < run.bands ? out[c * kWarp] : 0;
    }
    UNROLL for (int c = 0; c < Columns; ++c) {
      if (c * kWarp + lane < run.bands) out[c * kWarp] = sums[c] + member.share * spectra[c][r];
    }
  }
}

DEVICE void add_noise_to(const RenderArgs& args, const Run& run) {
  for (int row = threadIdx.x / kWarp * kQuad; row < run.pixels; row += kWarps * kQuad) {
    for (int at = threadIdx.x % kWarp; at < run.bands; at += kWarp) {
      add_noise_in_place(noise_of(args), run.n, run.first + row, run.first_band + at);
    }
  }
}

template <int Columns>
KERNEL_SHARING(kResidentBlocks)
render_kernel(const __grid_constant__ RenderArgs args, i64 runs, i64 slabs) {
  Shared& shared = *dynamic_shared<Shared>();
  const int materials = args.network.materials, own = threadIdx.x;
  for (i64 item = blockIdx.x; item < args.count * runs * slabs; item += gridDim.x) {
    Run run{item / slabs / runs, item / slabs % runs * kRun, item % slabs * Columns * kWarp, 0, 0};
    run.pixels = lesser<i64>(kRun, args.pixels - run.first);
    run.bands = lesser<i64>(Columns * kWarp, args.network.bands - run.first_band);
    bool begun = false;
    for (int material = 0; material < materials; ++material) {
      if (own == 0) shared.count = 0;
      __syncthreads();
      if (own < run.pixels) {
        const float share =
            share_at(args, (run.n * args.pixels + run.first + own) * materials + material);
        // A pixel that holds nothing must still be written. The list's order changes no value.
        if (share != 0 || !args.abundances || (!begun && material + 1 == materials)) {
          shared.members[atomicAdd(&shared.count, 1)] = {share, static_cast<short>(own), begun};
          begun = args.abundances != nullptr;
        }
      }
      __syncthreads();
      const int count = shared.count;
      if (count) stage_last_layer<Columns>(args.network, material, run, shared);
      __syncthreads();
      for (int first = own / kWarp * kRows; first < count; first += kWarps * kRows) {
        add_material<Columns>(args, run, material, shared.members + first, count - first, shared);
      }
    }
    __syncthreads();
    if (args.sigma) add_noise_to(args, run);
  }
}

}  // namespace

void render(const RenderArgs& args, const Launch& launch) {
  const Network& network = args.network;
  const i64 column_bytes = (1 + network.widths[network.layers - 1]) * kWarp * sizeof(float);
  const i64 room = (shared_bytes_within(kResidentBlocks) - sizeof(Shared)) / column_bytes;
  const i64 runs = divide_up(args.pixels, kRun), wanted = divide_up(network.bands, kWarp);
  const i64 most = room >= kMaxColumns ? kMaxColumns : room >= 5 ? 5 : 3;
  const i64 even = divide_up(wanted, divide_up(wanted, most));
  const auto start = [&]<int Columns>() {
    const i64 slabs = divide_up(wanted, Columns);
    launch_blocks_with(launch, args.count * runs * slabs, sizeof(Shared) + Columns * column_bytes,
                       render_kernel<Columns>, args, runs, slabs);
  };
  static_assert(sizeof(Shared) + 3 * (1 + kMaxWidth) * kWarp * sizeof(float) <= kUsualShared);
  even <= 3   ? start.template operator()<3>()
  : even <= 5 ? start.template operator()<5>()
              : start.template operator()<kMaxColumns>();
}

}  // namespace hsiforge::BACKEND
