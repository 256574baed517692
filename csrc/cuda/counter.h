// Counters in device memory, through which the blocks of one launch tell each other what is done.
#pragma once

#include "cuda/launch.h"

namespace hsiforge::BACKEND {

using Counter = unsigned long long;

// Not from a register or the multiprocessor's cache.
DEVICE i64 read_now(const Counter* counter) {
  return *static_cast<const volatile Counter*>(counter);
}

// Counts one more, once all can see what the block wrote before its last __syncthreads.
DEVICE void announce(Counter* counter) {
  __threadfence();
  atomicAdd(counter, 1);
}

// After its next __syncthreads, the block sees what was announced. Only a block that has already
// begun may be waited for, since others may not get to run until this one ends.
DEVICE void wait_for(const Counter* counter, i64 count) {
  while (read_now(counter) < count) continue;
  __threadfence();
}

}  // namespace hsiforge::BACKEND
