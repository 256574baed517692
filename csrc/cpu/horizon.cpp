#include "math/horizon.h"

#include "cpu/parallel.h"

namespace hsiforge::BACKEND {

template <class T>
void horizon(const HorizonArgs<T>& args, const Launch& launch) {
  using V = Simd<T>;
  const i64 width = args.width, entering = args.whole(args.height - 1) + 1;
  const Scratch<T> scratch(launch.threads, entering + width);
  parallel_for(launch.threads, args.count, [&](i64 n, int thread) {
    const HorizonArgs<T> own = args.of_map(n);
    for (i64 i = 0; i < entering + width; ++i) scratch[thread][i] = args.floors[n];
    for (i64 y = 0; y < args.height; ++y) {
      const T *level = args.levels + (n * args.height + y) * width, part = own.part(y);
      T* out = args.out + (n * args.height + y) * width;
      T* lines = scratch[thread] + entering - own.whole(y);  // by the column to their left
      for_vectors<T>(width, [&](i64 x, i64 count) {
        const auto line = [&](i64 at) { return load_up_to<V>(lines + at, count); };
        store_up_to(out + x, horizon_at(line(x - 1), line(x), part), count);
      });
      for_vectors<T>(width - 1, [&](i64 x, i64 count) {
        const auto at = [&](const T* row) { return load_up_to<V>(row + x, count); };
        store_up_to(lines + x, raised(at(lines), at(level), at(level + 1), part), count);
      });
      lines[-1] = raised(lines[-1], level[0], level[0], part);
      lines[width - 1] = raised(lines[width - 1], level[width - 1], level[width - 1], part);
    }
  });
}

INSTANTIATE(horizon, HorizonArgs);

}  // namespace hsiforge::BACKEND
