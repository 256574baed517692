#include "math/facets.h"

#include "cpu/flags.h"
#include "cpu/parallel.h"

namespace hsiforge::BACKEND {
namespace {

template <class T>
struct Pixels {
  using V = Simd<T>;
  i64 x, count;
  const T* continued;  // the row's heights, with the edge's before and after them

  HD V columns() const { return lane_numbers<V>() + T(x); }
  HD V shifted(int by) const { return load(continued + by); }
  HD V load(const T* row) const { return load_up_to<V>(row + x, count); }
  HD void store(T* row, V value) const { store_up_to(row + x, value, count); }
  HD auto load_flags(const bool* row) const { return BACKEND::load_flags<V>(row + x, count); }
  HD void store_flags(bool* row, decltype(V{} > 0) flags) const {
    BACKEND::store_flags(row + x, flags, count);
  }
};

template <bool Partials, class T>
void write_rows(const FacetsArgs<T> args, i64 begin, i64 end, T* continued) {
  const i64 width = args.ground.width;
  for (i64 row = begin; row < end; ++row) {
    const FacetRow<T> own(args, row);
    __builtin_memcpy(continued, own.heights, width * sizeof(T));
    continued[-1] = own.heights[0], continued[width] = own.heights[width - 1];
    for (i64 x = 0; x < width; x += kLanes<T>) {
      own.template write<Partials>(Pixels<T>{x, width - x, continued});
    }
  }
}

}  // namespace

template <class T>
void facets(const FacetsArgs<T>& args, const Launch& launch) {
  const i64 rows = args.count * args.rows, each = divide_up(kGrain / 8, args.ground.width);
  const Scratch<T> scratch(launch.threads, args.ground.width + 2);
  parallel_for(launch.threads, divide_up(rows, each), [&](i64 item, int thread) {
    const auto write = args.partials ? write_rows<true, T> : write_rows<false, T>;
    write(args, item * each, lesser(rows, (item + 1) * each), scratch[thread] + 1);
  });
}

INSTANTIATE(facets, FacetsArgs);

}  // namespace hsiforge::BACKEND
