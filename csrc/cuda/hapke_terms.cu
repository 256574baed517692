#include "cuda/launch.h"
#include "math/hapke_terms.h"

namespace hsiforge::BACKEND {
namespace {

template <class T, bool Gradient>
KERNEL terms_kernel(HapkeTermsArgs<T> args, Teams teams) {
  for (i64 i = teams.first_row(); i < args.count; i += teams.row_step()) {
    compute_terms<Gradient, T>(
        args, [i](const T* array) { return array[i]; },
        [i](T* array, T value) { array[i] = value; });
  }
}

}  // namespace

template <class T>
void hapke_terms(const HapkeTermsArgs<T>& args, const Launch& launch) {
  const Teams teams(1);
  launch_blocks(launch, teams.blocks(args.count),
                args.upstream ? terms_kernel<T, true> : terms_kernel<T, false>, args, teams);
}

INSTANTIATE(hapke_terms, HapkeTermsArgs);

}  // namespace hsiforge::BACKEND
