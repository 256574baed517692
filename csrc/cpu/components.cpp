// A tile's pixels are sorted by their leading material, and drawn with lanes along those that share
// one. They are then sorted by their mode, whose table stays in the first cache while it is applied
// to each, with lanes along the components.
#include "math/components.h"

#include "cpu/nodes.h"
#include "cpu/parallel.h"
#include "cpu/transpose.h"

namespace hsiforge::BACKEND {
namespace {

using V = Simd<float>;
using Word = Simd<u32>;
constexpr int kWide = kLanes<float>;
constexpr int kTile = 1024;  // pixels
constexpr int kRecord = round_up(kSlots, kWide);
constexpr int kVectors = kComponents / kWide;

struct Row {
  V parts[kVectors];

  HD void operator+=(const Row& other) {
    UNROLL for (int v = 0; v < kVectors; ++v) parts[v] += other.parts[v];
  }
};

HD Row operator*(float factor, const Row& row) {
  Row scaled;
  UNROLL for (int v = 0; v < kVectors; ++v) scaled.parts[v] = factor * row.parts[v];
  return scaled;
}

HD Row load_row(const float* from) {
  Row row;
  UNROLL for (int v = 0; v < kVectors; ++v) row.parts[v] = load<V>(from + v * kWide);
  return row;
}

struct Nodes {
  NodeTable tables[kLattices];

  HD const Lattice& lattice(int o) const { return tables[o].lattice(); }
  HD void normals(int o, const Corner<Word> (&corners)[3], V (&found)[3][4]) const {
    tables[o].look_up(corners, found);
  }
};

struct Workspace {
  float records[kTile][kRecord];  // the slots of each pixel
  Nodes nodes;
};

// What `write_pixel` will touch, in an order that the processor cannot foresee.
HD void fetch_for_writing(const ComponentsArgs& args, i64 pixel) {
  const i64 depth = kComponents - 1 + args.model.materials;
  UNROLL for (int i = 0; i <= kComponents; i += 16)
      __builtin_prefetch(args.rows + pixel * depth + i, 0, 2);
  __builtin_prefetch(args.codes + pixel * (kCodes + 2), 0, 2);
  __builtin_prefetch(args.gain + pixel, 0, 2);
  if (args.scale) __builtin_prefetch(args.scale + pixel * args.model.materials, 0, 2);
}

// Not inlined, so that a pixel meets the same instructions wherever it lies in a tile.
[[gnu::noinline]] void draw_vector(const ComponentsArgs& args, i64 n, const u32* pixels, int leader,
                                   const Nodes& nodes, float (*records)[kRecord]) {
  const int materials = args.model.materials;
  alignas(64) float shares[kMaxMaterials][kWide];
  for (int lane = 0; lane < kWide; ++lane) {
    const i64 pixel = n * args.pixels + pixels[lane];
    for (int m = 0; m < materials; ++m) shares[m][lane] = args.abundances[pixel * materials + m];
    fetch_for_writing(args, pixel);
  }
  V slots[kSlots];
  draw_pixels<V>(
      args, n, load<Word>(pixels) + static_cast<u32>(args.origin), leader,
      [&](int m) { return load<V>(shares[m]); }, nodes, [&](int i) -> V& { return slots[i]; });
  UNROLL for (int first = 0; first < kSlots; first += kWide) {
    V square[kWide];
    UNROLL for (int i = 0; i < kWide; ++i) square[i] = first + i < kSlots ? slots[first + i] : V{};
    transpose(square);
    UNROLL for (int lane = 0; lane < kWide; ++lane) store(records[lane] + first, square[lane]);
  }
}

// Leaves the logarithm of the gain.
HD void write_pixel(const ComponentsArgs& args, i64 pixel, int leader, const float* record) {
  const int materials = args.model.materials;
  const auto slot = [=](int i) { return record[i]; };
  const auto whiten = [&](i64 mode, float (&z)[kContext]) {
    constexpr int lanes = kWide < kContext ? kWide : kContext;
    using Part = VectorOf<float, lanes>::type;
    UNROLL for (int j = 0; j < kContext; j += lanes) {
      const Part own = whitened(args.model, mode, lane_numbers<Like<i32, Part>>() + j, slot,
                                [=](const float* row) { return load<Part>(row + j); });
      store(z + j, within(own, kFarthest));
    }
  };
  const Row found = components_of<Row>(
      args, pixel, leader, [](const float* from) { return load_row(from); }, slot, whiten);
  V changes{};
  UNROLL for (int v = 0; v < kVectors; ++v) changes +=
      found.parts[v] * load<V>(args.model.brightness + v * kWide);
  const float size = size_of(args, pixel, slot(kSizeSlot), sum_lanes(changes));
  float* row = args.rows + pixel * (kComponents - 1 + materials);
  UNROLL for (int v = 0; v < kVectors; ++v) store(row + v * kWide, size * found.parts[v]);
  for (int m = 0; m < materials; ++m) {
    row[kComponents - 1 + m] = weight_of(args, pixel, m, slot(kImpuritySlot));
  }
  args.gain[pixel] = found.parts[kVectors - 1][kWide - 1];
  UNROLL for (int i = 0; i < kCodes + 2; ++i) args.codes[pixel * (kCodes + 2) + i] =
      code_of(i, size, slot);
}

[[gnu::noinline]] void write_by_mode(const ComponentsArgs& given, i64 n, const u32* pixels,
                                     int count, int leader, const float (*records)[kRecord]) {
  const ComponentsArgs args = given;  // which no store can then be taken to change
  int ends[kMostModes + 1] = {};
  std::uint16_t order[kTile];
  const auto mode = [=](int i) { return static_cast<int>(records[i][kModeSlot]); };
  for (int i = 0; i < count; ++i) ++ends[mode(i) + 1];
  for (int k = 1; k < kMostModes; ++k) ends[k] += ends[k - 1];
  for (int i = 0; i < count; ++i) order[ends[mode(i)]++] = i;
  for (int i = 0; i < count; ++i) {
    write_pixel(args, n * args.pixels + pixels[order[i]], leader, records[order[i]]);
  }
}

void make_tile(const ComponentsArgs& args, i64 n, const Window& tile, Workspace& work) {
  const i64 materials = args.model.materials, start = n * args.pixels;
  const float texture = Controls(args, n).texture;
  for (int o = 0; texture > 0 && o < kLattices; ++o) {
    work.nodes.tables[o].fill(args.seed, args.scenes[n], o,
                              stretched(args.model.steps + 4 * o, texture),
                              {args.origin / args.width + tile.y, tile.x, tile.height, tile.width});
  }
  u32 all[kTile];
  unsigned char leaders[kTile];
  int size = 0;
  for (i64 y = tile.y; y < tile.y + tile.height; ++y) {
    for (i64 x = tile.x; x < tile.x + tile.width; ++x, ++size) {
      all[size] = y * args.width + x;
      leaders[size] = leader_of(args.abundances + (start + all[size]) * materials, materials);
    }
  }
  for (int leader = 0; leader < materials; ++leader) {
    u32 pixels[kTile + kWide];
    int count = 0;
    for (int i = 0; i < size; ++i) pixels[count] = all[i], count += leaders[i] == leader;
    for (int i = count; i < round_up(count, kWide); ++i) pixels[i] = pixels[0];
    for (int done = 0; done < count; done += kWide) {
      draw_vector(args, n, pixels + done, leader, work.nodes, work.records + done);
    }
    write_by_mode(args, n, pixels, count, leader, work.records);
  }
  for (i64 y = tile.y; y < tile.y + tile.height; ++y) {
    float* gains = args.gain + start + y * args.width + tile.x;
    for (i64 x = 0; x < tile.width; x += kWide) {
      store_up_to(gains + x, gain_of(load_up_to<V>(gains + x, tile.width - x)), tile.width - x);
    }
  }
}

}  // namespace

void components(const ComponentsArgs& args, const Launch& launch) {
  // One patch alone is worth two threads.
  const i64 area = args.count * args.pixels > 2 * kTile ? kTile : kTile / 2;
  const i64 rows = args.pixels / args.width;
  // A square has the fewest nodes around it.
  const i64 width = lesser(args.width, greater<i64>(32, area / rows)), height = area / width;
  const i64 across = divide_up(args.width, width), tiles = across * divide_up(rows, height);
  const Scratch<Workspace> work(launch.threads, 1);
  parallel_for(launch.threads, args.count * tiles, [&](i64 item, int thread) {
    const i64 y = item % tiles / across * height, x = item % across * width;
    const Window tile{y, x, lesser(height, rows - y), lesser(width, args.width - x)};
    make_tile(args, item / tiles, tile, *work[thread]);
  });
}

}  // namespace hsiforge::BACKEND
