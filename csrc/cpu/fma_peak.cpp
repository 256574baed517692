#include "math/fma_peak.h"

#include "cpu/parallel.h"

namespace hsiforge::BACKEND {

template <class T>
void fma_peak(const FmaPeakArgs<T>& args, const Launch& launch) {
  parallel_for(launch.threads, args.count / kLanes<T>, [&](i64 vector, int) {
    T* values = args.values + vector * kLanes<T>;
    store(values, multiply_add_chains(load<Simd<T>>(values), args.steps));
  });
}

INSTANTIATE(fma_peak, FmaPeakArgs);

}  // namespace hsiforge::BACKEND
