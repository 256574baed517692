#include "math/hapke_terms.h"

#include "cpu/parallel.h"

namespace hsiforge::BACKEND {
namespace {

template <bool Gradient, class T>
[[gnu::flatten]] void terms_range(const HapkeTermsArgs<T>& args, i64 begin, i64 end) {
  using V = Simd<T>;
  for (i64 i = begin; i < end; i += kLanes<T>) {
    compute_terms<Gradient, V>(
        args, [&](const T* array) { return load_up_to<V>(array + i, end - i); },
        [&](T* array, V value) { store_up_to(array + i, value, end - i); });
  }
}

}  // namespace

template <class T>
void hapke_terms(const HapkeTermsArgs<T>& args, const Launch& launch) {
  parallel_ranges(launch.threads, args.count, kGrain / 64, [&](i64 begin, i64 end) {
    args.upstream ? terms_range<true>(args, begin, end) : terms_range<false>(args, begin, end);
  });
}

INSTANTIATE(hapke_terms, HapkeTermsArgs);

}  // namespace hsiforge::BACKEND
