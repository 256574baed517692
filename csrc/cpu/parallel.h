// Threads, and the memory that each works in.
#pragma once

#include <new>

#ifdef _OPENMP
#include <omp.h>
#endif

#include "math/real.h"

namespace hsiforge::BACKEND {

// Elements of memory-bound work below which waking another thread costs more than it saves.
constexpr i64 kGrain = 1 << 15;

// Calls body(item, thread) for every item. The body must not throw.
template <class Body>
void parallel_for(int threads, i64 items, Body body) {
#ifdef _OPENMP
  if (threads > 1 && items > 1) {
    // Long runs of items, because two threads that touch one new huge page both clear it. Always
    // the whole team, because libgomp ends the threads that a smaller team leaves out.
    const i64 run = divide_up(items, 6 * threads);
#pragma omp parallel for schedule(dynamic, run) num_threads(threads)
    for (i64 item = 0; item < items; ++item) body(item, omp_get_thread_num());
    return;
  }
#endif
  for (i64 item = 0; item < items; ++item) body(item, 0);
}

// Calls body(begin, end) over [0, count) in pieces of `size`, which no thread count changes.
template <class Body>
void parallel_ranges(int threads, i64 count, i64 size, Body body) {
  parallel_for(threads, divide_up(count, size),
               [&](i64 piece, int) { body(piece * size, lesser(count, (piece + 1) * size)); });
}

// Uninitialised arrays of one size, on separate cache lines. Made before the threads start, so that
// running out of memory is an exception and not an abort.
template <class T>
class Scratch {
 public:
  Scratch(i64 arrays, i64 size)
      : stride_(round_up(size * sizeof(T), kLine)),
        data_(static_cast<char*>(operator new(arrays * stride_, std::align_val_t{kLine}))) {}
  Scratch(const Scratch&) = delete;
  ~Scratch() { operator delete(data_, std::align_val_t{kLine}); }
  T* operator[](i64 array) const { return reinterpret_cast<T*>(data_ + array * stride_); }

 private:
  static constexpr i64 kLine = 128;
  i64 stride_;
  char* data_;
};

}  // namespace hsiforge::BACKEND
