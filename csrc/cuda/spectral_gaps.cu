#include "cuda/launch.h"
#include "math/spectral_gaps.h"

namespace hsiforge::BACKEND {
namespace {

template <class T>
KERNEL spectral_gaps_kernel(SpectralGapsArgs<T> args, Teams teams) {
  // A whole warp goes round together, since all of it must take part in the sums.
  for (i64 start = teams.block_row(); start < args.pairs; start += teams.row_step()) {
    const i64 pair = start + teams.team(), bands = pair < args.pairs ? args.bands : 0;
    const T *first = args.first_of(pair), *second = args.second_of(pair);
    double sums[3] = {};
    UNROLL_A_LITTLE for (i64 band = teams.member(); band < bands; band += teams.size()) {
      add_squares<double>(sums, first[band], second[band]);
    }
    UNROLL for (int i = 0; i < 3; ++i) {
      const double sum = sum_over_threads(sums[i], teams.size());
      if (bands && teams.member() == 0) args.out[3 * pair + i] = sum;
    }
  }
}

}  // namespace

template <class T>
void spectral_gaps(const SpectralGapsArgs<T>& args, const Launch& launch) {
  const Teams teams(args.bands);
  launch_blocks(launch, teams.blocks(args.pairs), spectral_gaps_kernel<T>, args, teams);
}

INSTANTIATE(spectral_gaps, SpectralGapsArgs);

}  // namespace hsiforge::BACKEND
