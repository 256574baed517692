#include "cuda/launch.h"
#include "math/facets.h"

namespace hsiforge::BACKEND {
namespace {

template <class T>
struct Pixel {
  int x, last;
  const T* heights;

  HD T columns() const { return x; }
  HD T shifted(int by) const { return heights[clamp(x + by, 0, last)]; }
  HD T load(const T* row) const { return row[x]; }
  HD void store(T* row, T value) const { row[x] = value; }
  HD bool load_flags(const bool* row) const { return row[x]; }
  HD void store_flags(bool* row, bool flag) const { row[x] = flag; }
};

template <class T, bool Partials>
KERNEL facets_kernel(const __grid_constant__ FacetsArgs<T> args, Teams teams) {
  const int width = args.ground.width;
  for (i64 row = teams.first_row(); row < args.count * args.rows; row += teams.row_step()) {
    const FacetRow<T> own(args, row);
    NO_UNROLL for (int x = teams.member(); x < width; x += teams.size()) {
      own.template write<Partials>(Pixel<T>{x, width - 1, own.heights});
    }
  }
}

}  // namespace

template <class T>
void facets(const FacetsArgs<T>& args, const Launch& launch) {
  const Teams teams(args.ground.width);
  launch_blocks(launch, teams.blocks(args.count * args.rows),
                args.partials ? facets_kernel<T, true> : facets_kernel<T, false>, args, teams);
}

INSTANTIATE(facets, FacetsArgs);

}  // namespace hsiforge::BACKEND
