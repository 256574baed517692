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

template <class T>
KERNEL mixed_terms_kernel(HapkeMixedTermsArgs<T> args, Teams teams) {
  const i64 count = args.scenes * args.pixels;
  for (i64 i = teams.first_row(); i < count; i += teams.row_step()) {
    T terms[kTerms];
    compute_mixed_terms(
        args, args.tables > 1 ? i / args.pixels : 0, [i](const T* array) { return array[i]; },
        [&](i64 m) { return args.shares[i * args.materials + m]; }, terms);
    UNROLL for (int t = 0; t < kTerms; ++t) args.out[t * count + i] = args.lit[i] ? terms[t] : 0;
  }
}

}  // namespace

template <class T>
void hapke_terms(const HapkeTermsArgs<T>& args, const Launch& launch) {
  const Teams teams(1);
  launch_blocks(launch, teams.blocks(args.count),
                args.upstream ? terms_kernel<T, true> : terms_kernel<T, false>, args, teams);
}

template <class T>
void hapke_mixed_terms(const HapkeMixedTermsArgs<T>& args, const Launch& launch) {
  const Teams teams(1);
  launch_blocks(launch, teams.blocks(args.scenes * args.pixels), mixed_terms_kernel<T>, args,
                teams);
}

INSTANTIATE(hapke_terms, HapkeTermsArgs);
INSTANTIATE(hapke_mixed_terms, HapkeMixedTermsArgs);

}  // namespace hsiforge::BACKEND
