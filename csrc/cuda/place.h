// One pixel of flat maps for each thread.
#pragma once

#include "cuda/launch.h"
#include "math/edges.h"

namespace hsiforge::BACKEND {

template <class T>
struct Place {
  i64 pixel;
  HD T load(const T* map, int stride = 1) const { return map[pixel * stride]; }
  HD void store(T* map, T value) const { map[pixel] = value; }
};

// Calls body(place, map) for the inner pixels of `maps` maps. A block takes a run of one map.
template <class T, class Body>
DEVICE void for_places(const Edges<T>& edges, i64 maps, Body body) {
  const i64 runs = divide_up(edges.inner(), kThreads);
  for (i64 item = blockIdx.x; item < runs * maps; item += gridDim.x) {
    const i64 map = item / runs, pixel = (item - map * runs) * kThreads + threadIdx.x;
    if (pixel < edges.inner()) body(Place<T>{edges.columns + pixel}, map);
  }
}

template <class T>
i64 blocks_for(const Edges<T>& edges, i64 maps) {
  return divide_up(edges.inner(), kThreads) * maps;
}

namespace {

template <class T>
KERNEL flows_kernel(Edges<T> edges, const T* now, const T* before) {
  for_places(edges, edges.maps, [&](Place<T> at, i64 map) { edges.update(at, map, now, before); });
}

template <class T>
void update_flows(const Edges<T>& edges, const T* now, const T* before, const Launch& launch) {
  launch_blocks(launch, blocks_for(edges, edges.maps), flows_kernel<T>, edges, now, before);
}

}  // namespace
}  // namespace hsiforge::BACKEND
