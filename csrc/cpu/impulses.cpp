#include "math/impulses.h"

#include "cpu/draw.h"
#include "cpu/flags.h"
#include "cpu/parallel.h"

namespace hsiforge::BACKEND {

void add_impulses(const ImpulsesArgs& args, const Launch& launch) {
  using V = Simd<float>;
  const i64 bands = args.bands, each = divide_up(kGrain / 8, bands),
            pieces = divide_up(args.pixels, each);
  const Scratch<float> scratch(launch.threads, each * bands + kDrawSpare);
  parallel_for(launch.threads, args.count * pieces, [&](i64 item, int thread) {
    const i64 n = item / pieces, first = item % pieces * each,
              pixels = lesser(each, args.pixels - first);
    const Stream stream{args.seed, args.scenes[n], static_cast<Stage>(args.stage)};
    const float* ranks =
        draw_into(scratch[thread], stream, kUniform, (args.origin + first) * bands, pixels * bands);
    const float* shares = args.shares + n * bands;
    float* cube = args.cube + (n * args.pixels + first) * bands;
    bool* hits = args.hits + (n * args.pixels + first) * bands;
    for (i64 start = 0; start < pixels * bands; start += bands) {
      fetch_ahead(cube + start, bands);
      for_vectors<float>(bands, [&](i64 band, i64 count) {
        const i64 at = start + band;
        const V rank = load_up_to<V>(ranks + at, count),
                share = load_up_to<V>(shares + band, count);
        const V old = load_up_to<V>(cube + at, count);
        store_up_to(cube + at, rank < share ? impulse(rank, share) : old, count);
        store_flags(hits + at, rank < share,
                    pixels * bands - at);  // the next pixel mends any excess
      });
    }
  });
}

}  // namespace hsiforge::BACKEND
