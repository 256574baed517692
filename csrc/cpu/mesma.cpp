#include "math/mesma.h"

#include "cpu/parallel.h"

namespace hsiforge::BACKEND {
namespace {

using V = Simd<double>;
constexpr int kTile = 4, kRun = kTile * kLanes<double>;

}  // namespace

void mesma(const MesmaArgs& given, const Launch& launch) {
  const i64 results = given.levels * given.fields();
  const Scratch<V> tiles(launch.threads, (given.spectra + results) * kTile);
  parallel_for(launch.threads, divide_up(given.pixels, kRun), [&](i64 run, int thread) {
    const MesmaArgs args = given;
    const i64 first = run * kRun, count = lesser<i64>(kRun, args.pixels - first);
    V *products = tiles[thread], *out = products + args.spectra * kTile;
    for (i64 j = 0; j < args.spectra; ++j) {
      for (int t = 0; t < kTile; ++t) products[j * kTile + t] = V{};
      for_vectors<double>(count, [&](i64 i, i64 lanes) {
        products[j * kTile + i / kLanes<double>] =
            load_up_to<V>(args.products + j * args.pixels + first + i, lanes);
      });
    }
    ModelSearch<V, kTile>{args, products, out, kTile}.run();
    for (i64 row = 0; row < results; ++row) {
      for_vectors<double>(count, [&](i64 i, i64 lanes) {
        store_up_to(args.out + row * args.pixels + first + i, out[row * kTile + i / kLanes<double>],
                    lanes);
      });
    }
  });
}

}  // namespace hsiforge::BACKEND
