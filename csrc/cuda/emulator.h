// Runs CUDA kernels on the host, for tests: one OS thread per CUDA thread, one block at a time.
// Real threads and barriers let ThreadSanitizer and AddressSanitizer judge the kernels.
#pragma once

#include <atomic>
#include <barrier>
#include <cstring>
#include <deque>
#include <mutex>
#include <thread>
#include <vector>

#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __grid_constant__
#define __shared__ static

namespace hsiforge::BACKEND {

struct Index {
  unsigned x;
};

inline thread_local Index threadIdx, blockIdx, gridDim;

struct EmulatedWarp {
  std::barrier<> barrier{32};
  unsigned char slots[32][8];
};

struct EmulatedBlock {
  EmulatedBlock(unsigned threads, std::size_t shared_bytes)
      : barrier(threads), warps(threads / 32), shared(shared_bytes, 0xff) {}
  std::barrier<> barrier;
  std::deque<EmulatedWarp> warps;
  std::atomic<bool> vote = false;
  std::vector<unsigned char> shared;  // NaN until written
};

inline EmulatedBlock* emulated_block;

template <class T>
T* dynamic_shared() {
  return reinterpret_cast<T*>(emulated_block->shared.data());
}

inline void __syncthreads() { emulated_block->barrier.arrive_and_wait(); }
inline bool __syncthreads_or(bool mine) {
  if (mine) emulated_block->vote = true;
  __syncthreads();
  const bool result = emulated_block->vote;
  __syncthreads();
  if (mine) emulated_block->vote = false;
  __syncthreads();
  return result;
}
inline void __threadfence() {}  // blocks take turns
inline void __syncwarp() { emulated_block->warps[threadIdx.x / 32].barrier.arrive_and_wait(); }

template <class T>
T __shfl_xor_sync(unsigned, T value, int offset) {
  auto& slots = emulated_block->warps[threadIdx.x / 32].slots;
  std::memcpy(slots[threadIdx.x % 32], &value, sizeof value);
  __syncwarp();
  std::memcpy(&value, slots[threadIdx.x % 32 ^ offset], sizeof value);
  __syncwarp();
  return value;
}

inline unsigned atomicOr(unsigned* address, unsigned bits) {
  return std::atomic_ref(*address).fetch_or(bits, std::memory_order_relaxed);
}

template <class T>
T atomicAdd(T* address, std::type_identity_t<T> value) {
  return std::atomic_ref(*address).fetch_add(value, std::memory_order_relaxed);
}

template <class T>
void atomicMax(T* address, std::type_identity_t<T> value) {
  const std::atomic_ref most(*address);
  for (T old = most; old < value && !most.compare_exchange_weak(old, value);) continue;
}

inline std::mutex emulator_mutex;  // shared memory is static, so launches take turns

template <class Body>
void emulate(unsigned grid, unsigned threads, std::size_t shared_bytes, Body body) {
  const std::lock_guard lock(emulator_mutex);
  EmulatedBlock block(threads, shared_bytes);
  emulated_block = &block;
  std::vector<std::jthread> workers;
  for (unsigned thread = 0; thread < threads; ++thread) {
    workers.emplace_back([=] {
      threadIdx.x = thread;
      gridDim.x = grid;
      for (blockIdx.x = 0; blockIdx.x < grid; ++blockIdx.x) {
        body();
        __syncthreads();
      }
    });
  }
}

}  // namespace hsiforge::BACKEND
