// The table of kernels, compiled once per backend.
#include "math/automaton.h"
#include "math/blur.h"
#include "math/components.h"
#include "math/confine.h"
#include "math/correlated_noise.h"
#include "math/draw.h"
#include "math/endmember_sums.h"
#include "math/expand.h"
#include "math/facets.h"
#include "math/filtered_noise.h"
#include "math/fma_peak.h"
#include "math/hapke.h"
#include "math/impulses.h"
#include "math/layout.h"
#include "math/least_squares.h"
#include "math/limit.h"
#include "math/mesma.h"
#include "math/mix.h"
#include "math/moments.h"
#include "math/nmf.h"
#include "math/noise.h"
#include "math/relief.h"
#include "math/render.h"
#include "math/row_means.h"
#include "math/scale.h"
#include "math/shadows.h"
#include "math/simplex_sums.h"
#include "math/sparse_least_squares.h"
#include "math/sparse_step.h"
#include "math/spectral_gaps.h"
#include "math/total_variation.h"
#include "math/variability_step.h"
#include "math/voronoi.h"

namespace hsiforge::BACKEND {
namespace {

template <class T>
constexpr Type type_of() {
  using Element = std::remove_const_t<std::remove_pointer_t<T>>;
  if constexpr (!std::is_pointer_v<T>) {
    static_assert(sizeof(T) == sizeof(u64));
    return std::is_integral_v<T> ? Type::kInteger : Type::kNumber;
  } else if constexpr (std::is_floating_point_v<Element>) {
    return sizeof(Element) == sizeof(float) ? Type::kFloat32Array : Type::kFloat64Array;
  } else if constexpr (std::is_same_v<Element, i32>) {
    return Type::kInt32Array;
  } else if constexpr (std::is_same_v<Element, bool>) {
    return Type::kBoolArray;
  } else {
    static_assert(std::is_same_v<Element, i64> || std::is_same_v<Element, Octave>);
    return Type::kInt64Array;
  }
}

// Finds each field's type and place from the struct itself.
struct Describer {
  Signature& signature;
  const void* start;

  template <class... Fields>
  void operator()(const char* names, const Fields&... fields) {
    int place = 0;
    (add(names, place++, false, fields), ...);
  }

  template <class T>
  void add(const char* names, int place, bool, const Maybe<T>& optional) {
    add(names, place, true, optional.field);
  }

  template <class T>
  void add(const char* names, int place, bool optional, const T& field) {
    if constexpr (std::is_array_v<T>) {
      for (const auto& each : field) add(names, place, optional, each);
    } else if constexpr (std::is_class_v<T>) {
      field.describe(*this);
    } else {
      const auto offset = reinterpret_cast<const char*>(&field) - static_cast<const char*>(start);
      signature.add(names, place, type_of<T>(), optional, offset / sizeof(u64));
    }
  }
};

template <class Args>
Args arguments_of(void (*)(const Args&, const Launch&));

template <auto Function>
constexpr Kernel kernel(const char* name) {
  using Args = decltype(arguments_of(Function));
  return {name, sizeof(Args) / sizeof(u64),
          [](Signature& signature) {
            const Args args{};
            Describer describer{signature, &args};
            args.describe(describer);
          },
          [](const u64* words, const Launch& launch) {
            Args args;
            __builtin_memcpy(&args, words, sizeof args);
            Function(args, launch);
          }};
}

#define BOTH_PRECISIONS(name) \
  kernel<name<float>>(#name "_float32"), kernel<name<double>>(#name "_float64")

constexpr Kernel kKernels[] = {
    BOTH_PRECISIONS(automaton),
    BOTH_PRECISIONS(endmember_sums),
    BOTH_PRECISIONS(facets),
    BOTH_PRECISIONS(fma_peak),
    BOTH_PRECISIONS(hapke_albedo),
    BOTH_PRECISIONS(hapke_by_band),
    BOTH_PRECISIONS(hapke_gradient),
    BOTH_PRECISIONS(hapke_mix),
    BOTH_PRECISIONS(hapke_mixed_terms),
    BOTH_PRECISIONS(hapke_reflectance),
    BOTH_PRECISIONS(hapke_terms),
    BOTH_PRECISIONS(limit),
    BOTH_PRECISIONS(mix),
    BOTH_PRECISIONS(moments),
    BOTH_PRECISIONS(shadows),
    BOTH_PRECISIONS(spectral_gaps),
    BOTH_PRECISIONS(total_variation),
    BOTH_PRECISIONS(total_variation_gradient),
    kernel<add_correlated_noise>("add_correlated_noise_float32"),
    kernel<add_impulses>("add_impulses_float32"),
    kernel<add_noise>("add_noise_float32"),
    kernel<blur>("blur_float32"),
    kernel<bowl>("bowl_float32"),
    kernel<components>("components_float32"),
    kernel<confine>("confine_float32"),
    kernel<draw>("draw_float32"),
    kernel<expand>("expand_float32"),
    kernel<filtered_noise>("filtered_noise_float32"),
    kernel<least_squares>("least_squares_float64"),
    kernel<mesma>("mesma_float64"),
    kernel<mix_transposed<float, float>>("mix_transposed_float32"),
    kernel<mix_transposed<double, double>>("mix_transposed_float64"),
    kernel<mix_transposed<double, float>>("mix_transposed_widening_float32"),
    kernel<nmf>("nmf_float32"),
    kernel<paint_layout>("paint_layout_float32"),
    kernel<refine_layout>("refine_layout_float32"),
    kernel<relief>("relief_float32"),
    kernel<render>("render_float32"),
    kernel<row_means>("row_means_float32"),
    kernel<scale>("scale_float32"),
    kernel<simplex_sums>("simplex_sums_float64"),
    kernel<sparse_least_squares>("sparse_least_squares_float64"),
    kernel<sparse_step>("sparse_step_float32"),
    kernel<variability_step>("variability_step_float64"),
    kernel<voronoi>("voronoi_float32"),
    kernel<voronoi_sites>("voronoi_sites_float32"),
};

}  // namespace

extern const Backend backend;
constinit const Backend backend{BACKEND_NAME, kKernels, sizeof kKernels / sizeof(Kernel)};

}  // namespace hsiforge::BACKEND
