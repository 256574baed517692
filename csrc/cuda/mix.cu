#include "cuda/launch.h"
#include "math/mix.h"

namespace hsiforge::BACKEND {
namespace {

template <class T, int N>
KERNEL mix_kernel(MixArgs<T> args, Teams teams) {
  for (i64 pixel = teams.first_row(); pixel < args.pixels; pixel += teams.row_step()) {
    const T* abundances = args.input + pixel * args.materials;
    const T* endmembers = endmembers_of(args, pixel);
    for (i64 band = teams.member() * N; band < args.bands; band += teams.size() * N) {
      Pack<T, N> sum{};
      UNROLL_A_LITTLE for (i64 material = 0; material < args.materials; ++material) {
        const auto endmember = load_pack<N>(endmembers + material * args.bands + band);
        UNROLL for (int i = 0; i < N; ++i) sum[i] += abundances[material] * endmember[i];
      }
      store_pack(args.out + pixel * args.bands + band, sum);
    }
  }
}

template <class T, class Input, int N>
KERNEL mix_transposed_kernel(MixArgs<T, Input> args, Teams teams) {
  // Teams past the last pixel stay in the loop, because the whole warp must shuffle.
  for (i64 first = teams.block_row(); first < args.pixels; first += teams.row_step()) {
    const bool inside = first + teams.team() < args.pixels;
    const i64 pixel = inside ? first + teams.team() : first;
    const T* endmember = endmembers_of(args, pixel);
    for (i64 material = 0; material < args.materials; ++material, endmember += args.bands) {
      T sum = 0;
      for (i64 band = teams.member() * N; band < args.bands; band += teams.size() * N) {
        const auto a = load_pack<N>(args.input + pixel * args.bands + band);
        const auto b = load_pack<N>(endmember + band);
        UNROLL for (int i = 0; i < N; ++i) sum += a[i] * b[i];
      }
      sum = sum_over_threads(sum, teams.size());
      if (inside && teams.member() == 0) args.out[pixel * args.materials + material] = sum;
    }
  }
}

}  // namespace

template <class T>
void mix(const MixArgs<T>& args, const Launch& launch) {
  const auto start = [&]<int N>() {
    const Teams teams(args.bands / N);
    launch_blocks(launch, teams.blocks(args.pixels), mix_kernel<T, N>, args, teams);
  };
  with_widest_pack<T>(args.bands, start, args.endmembers, args.out);
}

template <class T, class Input>
void mix_transposed(const MixArgs<T, Input>& args, const Launch& launch) {
  const auto start = [&]<int N>() {
    const Teams teams(args.bands / N);
    launch_blocks(launch, teams.blocks(args.pixels), mix_transposed_kernel<T, Input, N>, args,
                  teams);
  };
  with_widest_pack<T>(args.bands, start, args.endmembers, args.input);
}

INSTANTIATE(mix, MixArgs);
INSTANTIATE(mix_transposed, MixArgs);
template void mix_transposed(const MixArgs<double, float>&, const Launch&);

}  // namespace hsiforge::BACKEND
