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

template <class T>
[[gnu::flatten]] void mixed_terms_range(const HapkeMixedTermsArgs<T>& args, i64 begin, i64 end) {
  using V = Simd<T>;
  const i64 count = args.scenes * args.pixels;
  for (i64 i = begin, size = 0; i < end; i += size) {
    const i64 scene = i / args.pixels;
    size = lesser(i64{kLanes<T>}, lesser(end, (scene + 1) * args.pixels) - i);
    const auto gather = [&](const auto* first, i64 step) {
      T values[kLanes<T>] = {};
      if (size == kLanes<T>) {
        UNROLL for (int lane = 0; lane < kLanes<T>; ++lane) values[lane] = first[lane * step];
      } else {
        for (int lane = 0; lane < size; ++lane) values[lane] = first[lane * step];
      }
      return load<V>(values);
    };
    const auto lit = gather(args.lit + i, 1) != 0;
    V terms[kTerms];
    compute_mixed_terms(
        args, scene, [&](const T* array) { return load_up_to<V>(array + i, size); },
        [&](i64 m) { return gather(args.shares + i * args.materials + m, args.materials); }, terms);
    UNROLL for (int t = 0; t < kTerms; ++t) {
      store_up_to(args.out + t * count + i, lit ? terms[t] : V{}, size);
    }
  }
}

}  // namespace

template <class T>
void hapke_terms(const HapkeTermsArgs<T>& args, const Launch& launch) {
  parallel_ranges(launch.threads, args.count, kGrain / 64, [&](i64 begin, i64 end) {
    args.upstream ? terms_range<true>(args, begin, end) : terms_range<false>(args, begin, end);
  });
}

template <class T>
void hapke_mixed_terms(const HapkeMixedTermsArgs<T>& args, const Launch& launch) {
  parallel_ranges(launch.threads, args.scenes * args.pixels, kGrain / 64,
                  [&](i64 begin, i64 end) { mixed_terms_range(args, begin, end); });
}

INSTANTIATE(hapke_terms, HapkeTermsArgs);
INSTANTIATE(hapke_mixed_terms, HapkeMixedTermsArgs);

}  // namespace hsiforge::BACKEND
