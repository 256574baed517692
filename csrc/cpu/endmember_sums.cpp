#include "math/endmember_sums.h"

#include "cpu/parallel.h"
#include "cpu/place.h"

namespace hsiforge::BACKEND {
namespace {

constexpr i64 kRun = 256;  // pixels that are summed in the cube's precision
constexpr int kTogether = 4;

// Adds `Count` adjacent spectra to each material's row of sums. They are read in the order of
// memory.
template <int Count, class T>
HD void add_spectra(const T* spectra, const T* weights, T* sums, i64 materials, i64 bands) {
  using V = Simd<T>;
  const i64 stride = round_up(bands, kLanes<T>);
  for_vectors<T>(bands, [&](i64 band, i64 lanes) __attribute__((always_inline)) {
    fetch_ahead(spectra + Count * (bands + band), Count * kLanes<T>);
    V values[Count];
    UNROLL for (int k = 0; k < Count; ++k) {
      values[k] = load_up_to<V>(spectra + k * bands + band, lanes);
    }
    for (i64 m = 0; m < materials; ++m) {
      V sum = load<V>(sums + m * stride + band);
      UNROLL for (int k = 0; k < Count; ++k) sum += weights[m * kRun + k] * values[k];
      store(sums + m * stride + band, sum);
    }
  });
}

template <class T>
void add_run(const EndmemberSumsArgs<T> args, i64 first, i64 run, T* weights, double* out) {
  using Wide = Simd<double>;
  const i64 materials = args.materials, bands = args.bands, stride = round_up(bands, kLanes<T>);
  double explained[kRun];
  for_places<double>(first, run,
                     [&](auto at) { store(explained + (at.pixel - first), args.explained(at)); });
  for (i64 m = 0; m < materials; ++m) {
    const double* shares = args.shares + m * args.pixels;
    for (i64 k = 0; k < run; ++k) weights[m * kRun + k] = shares[first + k] * (1 - explained[k]);
    for (i64 j = 0; j < materials; ++j) {
      Wide with_anchor{}, with_shares{};
      for_places<double>(first, run, [&](auto at) {
        const Wide part = load_up_to<Wide>(explained + (at.pixel - first), at.count);
        with_anchor += at.load(shares) * part * at.load(args.anchor + j * args.pixels);
        with_shares += at.load(shares) * at.load(args.shares + j * args.pixels);
      });
      out[m * args.columns() + bands + j] += sum_lanes(with_anchor);
      out[m * args.columns() + bands + materials + j] += sum_lanes(with_shares);
    }
  }
  const T* spectra = args.spectra + first * bands;
  T* sums = weights + materials * kRun;
  for (i64 i = 0; i < materials * stride; ++i) sums[i] = 0;
  i64 k = 0;
  for (; k + kTogether <= run; k += kTogether) {
    add_spectra<kTogether>(spectra + k * bands, weights + k, sums, materials, bands);
  }
  for (; k < run; ++k) add_spectra<1>(spectra + k * bands, weights + k, sums, materials, bands);
  for (i64 m = 0; m < materials; ++m) {
    for (i64 band = 0; band < bands; ++band)
      out[m * args.columns() + band] += sums[m * stride + band];
  }
}

}  // namespace

template <class T>
void endmember_sums(const EndmemberSumsArgs<T>& args, const Launch& launch) {
  const Scratch<T> work(launch.threads, args.materials * (kRun + round_up(args.bands, kLanes<T>)));
  parallel_for(launch.threads, args.pieces, [&](i64 item, int thread) {
    // Backwards, since the pass before and the one after go forwards, and a part is still cached.
    const i64 piece = args.pieces - 1 - item, end = args.first_pixel(piece + 1);
    double* out = args.out + piece * args.materials * args.columns();
    for (i64 first = args.first_pixel(piece); first < end; first += kRun) {
      add_run(args, first, lesser(kRun, end - first), work[thread], out);
    }
  });
}

INSTANTIATE(endmember_sums, EndmemberSumsArgs);

}  // namespace hsiforge::BACKEND
