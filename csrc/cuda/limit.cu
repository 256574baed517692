#include "cuda/launch.h"
#include "math/limit.h"

namespace hsiforge::BACKEND {
namespace {

template <class T>
KERNEL limit_kernel(LimitArgs<T> args, Teams teams) {
  for (i64 pixel = teams.first_row(); pixel < args.count * args.pixels; pixel += teams.row_step()) {
    const T* from = args.maps + pixel * args.materials;
    T* to = args.out + pixel * args.materials;
    const Limits<T> limits(args, pixel / args.pixels);
    limits.apply([=](i32 m) { return from[m]; }, [=](i32 m, T value) { to[m] = value; });
  }
}

}  // namespace

template <class T>
void limit(const LimitArgs<T>& args, const Launch& launch) {
  const Teams teams(1);
  launch_blocks(launch, teams.blocks(args.count * args.pixels), limit_kernel<T>, args, teams);
}

INSTANTIATE(limit, LimitArgs);

}  // namespace hsiforge::BACKEND
