// A block's pixels are sorted by their leading material. Drawing runs with lanes along pixels that
// share one; applying a mode, which differs from pixel to pixel, with lanes along the components.
#include "math/components.h"

#include "cpu/parallel.h"

namespace hsiforge::BACKEND {
namespace {

using V = Simd<float>;
using Word = Simd<u32>;
constexpr int kWide = kLanes<float>;
constexpr int kBlock = 1024;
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

// Not inlined, so that a pixel meets the same instructions wherever it lies in a block.
[[gnu::noinline]] void draw_vector(const ComponentsArgs& args, i64 n, const u32* pixels, int leader,
                                   V* slots) {
  const int materials = args.model.materials;
  alignas(64) float shares[kMaxMaterials][kWide];
  for (int lane = 0; lane < kWide; ++lane) {
    const float* own = args.abundances + (n * args.pixels + pixels[lane]) * materials;
    for (int m = 0; m < materials; ++m) shares[m][lane] = own[m];
  }
  draw_pixels<V>(
      args, n, load<Word>(pixels) + static_cast<u32>(args.origin), leader,
      [&](int m) { return load<V>(shares[m]); }, [=](int i) -> V& { return slots[i]; });
}

[[gnu::noinline]] void write_pixel(const ComponentsArgs& args, i64 pixel, int leader,
                                   const float* lane) {
  const int materials = args.model.materials;
  const auto slot = [=](int i) { return lane[i * kWide]; };
  const Row found = components_of<Row>(
      args, pixel, leader, [](const float* from) { return load_row(from); }, slot);
  V changes{};
  UNROLL for (int v = 0; v < kVectors; ++v) changes +=
      found.parts[v] * load<V>(args.model.brightness + v * kWide);
  const float size = size_of(args, pixel, slot(kSizeSlot), sum_lanes(changes));
  float* row = args.rows + pixel * (kComponents - 1 + materials);
  UNROLL for (int v = 0; v < kVectors; ++v) store(row + v * kWide, size * found.parts[v]);
  for (int m = 0; m < materials; ++m) {
    row[kComponents - 1 + m] = weight_of(args, pixel, m, slot(kImpuritySlot));
  }
  args.gain[pixel] = gain_of(found.parts[kVectors - 1][kWide - 1]);
  UNROLL for (int i = 0; i < kCodes + 2; ++i) args.codes[pixel * (kCodes + 2) + i] =
      code_of(i, size, slot);
}

}  // namespace

void components(const ComponentsArgs& args, const Launch& launch) {
  const int materials = args.model.materials;
  // One patch alone is worth two threads.
  const i64 block = args.count * args.pixels > 4 * kBlock ? kBlock : kBlock / 4;
  const i64 blocks = divide_up(args.pixels, block);
  parallel_for(launch.threads, args.count * blocks, [&](i64 item, int) {
    const i64 n = item / blocks, first = item % blocks * block, start = n * args.pixels;
    const int size = lesser(block, args.pixels - first);
    unsigned char leaders[kBlock];
    for (int i = 0; i < size; ++i) {
      leaders[i] = leader_of(args.abundances + (start + first + i) * materials, materials);
    }
    for (int leader = 0; leader < materials; ++leader) {
      u32 pixels[kBlock + kWide];
      int count = 0;
      for (int i = 0; i < size; ++i) pixels[count] = first + i, count += leaders[i] == leader;
      for (int i = count; i < round_up(count, kWide); ++i) pixels[i] = pixels[0];
      for (int done = 0; done < count; done += kWide) {
        V slots[kSlots];
        draw_vector(args, n, pixels + done, leader, slots);
        for (int lane = 0; lane < lesser(kWide, count - done); ++lane) {
          write_pixel(args, start + pixels[done + lane], leader,
                      reinterpret_cast<const float*>(slots) + lane);
        }
      }
    }
  });
}

}  // namespace hsiforge::BACKEND
