// Threads, and the memory that each works in.
#pragma once

#include <new>

#include "math/real.h"
#include "team.h"

namespace hsiforge::BACKEND {

// Elements of memory-bound work below which waking another thread costs more than it saves.
constexpr i64 kGrain = 1 << 15;

// Calls body(item, thread) for every item. The body must not throw.
template <class Body>
void parallel_for(int threads, i64 items, Body body) {
  if (threads <= 1 || items <= 1) {
    for (i64 item = 0; item < items; ++item) body(item, 0);
    return;
  }
  // Runs start long, because two threads that touch one new huge page both clear it, and end
  // short, so that the threads finish together. A thread's first run is its own, which keeps
  // repeated passes over the same items in the same caches.
  const auto run_from = [=](i64 item) { return divide_up(items - item, 4 * threads); };
  const i64 first_run = run_from(0);
  i64 next = threads * first_run;
  const auto work = [&](int thread) {
    for (i64 item = thread * first_run, run = first_run; item < items;) {
      for (const i64 end = lesser(items, item + run); item < end; ++item) body(item, thread);
      run = greater<i64>(1, run_from(__atomic_load_n(&next, __ATOMIC_RELAXED)));
      item = __atomic_fetch_add(&next, run, __ATOMIC_RELAXED);
    }
  };
  // Always the whole team, because libgomp ends the threads that a smaller team leaves out.
  run_team(
      threads,
      [](const void* given, int thread) { (*static_cast<decltype(&work)>(given))(thread); }, &work);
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
        data_(static_cast<char*>(operator new(arrays * stride_, std::align_val_t{kLine}))) {
    const i64 bytes = arrays * stride_;
    if (bytes >= kLarge) advise_huge_pages(reinterpret_cast<std::uintptr_t>(data_), bytes);
  }
  Scratch(const Scratch&) = delete;
  ~Scratch() { operator delete(data_, std::align_val_t{kLine}); }
  T* operator[](i64 array) const { return reinterpret_cast<T*>(data_ + array * stride_); }

 private:
  static constexpr i64 kLine = 128, kLarge = 4 << 20;
  i64 stride_;
  char* data_;
};

}  // namespace hsiforge::BACKEND
