// The one way kernels are launched, on a GPU or on the host emulator, and how threads share rows.
#pragma once

#ifdef __CUDACC__
#include <cuda_runtime.h>

#include <stdexcept>
#else
#include "cuda/emulator.h"
#endif

#include "math/real.h"

namespace hsiforge::BACKEND {

constexpr int kThreads = 256;
constexpr int kWarp = 32;
constexpr int kWarps = kThreads / kWarp;

// Every kernel loops over its work in steps of the grid, so the grid can be capped.
#ifdef __CUDACC__
constexpr i64 kMaxBlocks = 1 << 16;
#else
constexpr i64 kMaxBlocks = 3;  // so that small tests go round those loops
#endif

// Asking for one resident block stops the compiler from spilling registers to fit in more.
#define KERNEL KERNEL_SHARING(1)
// With few enough registers for that many blocks on a multiprocessor.
#define KERNEL_SHARING(blocks) __global__ __launch_bounds__(kThreads, blocks) void
// A few loads in flight, without the registers that the compiler's own choice would take.
#define UNROLL_A_LITTLE _Pragma("unroll 4")
#define DEVICE __device__ __forceinline__

constexpr i64 kUsualShared = 48 << 10;  // bytes that a block has on any GPU, without asking

#ifdef __CUDACC__
// runtime.py reads the error's name, to say what can be done about it.
inline std::runtime_error launch_failure(cudaError_t error) {
  int driver = 0;
  cudaDriverGetVersion(&driver);
  const auto dotted = [](int n) {
    return std::to_string(n / 1000) + "." + std::to_string(n % 1000 / 10);
  };
  return std::runtime_error(std::string(cudaGetErrorName(error)) + ": " +
                            cudaGetErrorString(error) + "; built with CUDA " +
                            dotted(CUDART_VERSION) + ", driver for CUDA " + dotted(driver));
}

inline void check_launch(cudaError_t error) {
  if (error == cudaSuccess) return;
  cudaGetLastError();  // or the next launch would be blamed for it
  throw launch_failure(error);
}

inline int device_attribute(cudaDeviceAttr attribute) {
  int device = 0, value = 0;
  check_launch(cudaGetDevice(&device));
  check_launch(cudaDeviceGetAttribute(&value, attribute, device));
  return value;
}

// The memory that `launch_blocks_with` gave the block. Its kernel must declare no other.
template <class T>
DEVICE T* dynamic_shared() {
  extern __shared__ __align__(16) unsigned char bytes[];
  return reinterpret_cast<T*>(bytes);
}
#endif

// The shared memory that a block may take and still be one of `blocks` on a multiprocessor.
inline i64 shared_bytes_within(int blocks) {
  constexpr i64 kReserved = 1 << 10;
#ifdef __CUDACC__
  const i64 whole = device_attribute(cudaDevAttrMaxSharedMemoryPerMultiprocessor);
#else
  const i64 whole = 228 << 10;  // as on an H100
#endif
  return greater(whole / blocks - kReserved, kUsualShared);
}

inline int count_multiprocessors() {
#ifdef __CUDACC__
  return device_attribute(cudaDevAttrMultiProcessorCount);
#else
  return 6;  // so that small tests are cut both for an idle device and for a full one
#endif
}

template <int Threads = kThreads, class... Args>
void launch_blocks_with(const Launch& launch, i64 blocks, i64 shared_bytes, void (*kernel)(Args...),
                        std::type_identity_t<Args>... args) {
  const unsigned grid = lesser(blocks, kMaxBlocks);
#ifdef __CUDACC__
  if (shared_bytes > kUsualShared) {
    // Always the most, so that two threads of the host cannot lower it for each other.
    check_launch(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                      device_attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin)));
  }
  kernel<<<grid, Threads, shared_bytes, static_cast<cudaStream_t>(launch.stream)>>>(args...);
  check_launch(cudaGetLastError());
#else
  if (launch.stream) return void(++*static_cast<i64*>(launch.stream));
  emulate(grid, Threads, shared_bytes, [&] { kernel(args...); });
#endif
}

template <class... Args>
void launch_blocks(const Launch& launch, i64 blocks, void (*kernel)(Args...),
                   std::type_identity_t<Args>... args) {
  launch_blocks_with(launch, blocks, 0, kernel, args...);
}

// N values that move in one wide access.
template <class T, int N>
struct alignas(N * sizeof(T) < 16 ? N * sizeof(T) : 16) Pack {
  T values[N];
  HD T& operator[](int i) { return values[i]; }
  HD T operator[](int i) const { return values[i]; }
};

template <int N, class T>
DEVICE Pack<T, N> load_pack(const T* from) {
  return *reinterpret_cast<const Pack<T, N>*>(from);
}

template <int N, class T>
DEVICE void store_pack(T* to, const Pack<T, N>& pack) {
  *reinterpret_cast<Pack<T, N>*>(to) = pack;
}

// The bytes, up to 16, that every row of these arrays is aligned to.
template <class T, class... Pointers>
int row_alignment(i64 row_size, Pointers... arrays) {
  const u64 bits = ((16 | row_size * sizeof(T)) | ... | reinterpret_cast<std::uintptr_t>(arrays));
  return bits & -bits;
}

// Calls body.operator()<N>() with the widest pack that every row of these arrays allows.
template <class T, class Body, class... Pointers>
void with_widest_pack(i64 row_size, Body body, Pointers... arrays) {
  const int alignment = row_alignment<T>(row_size, arrays...);
  if (alignment == 16) return body.template operator()<int{16 / sizeof(T)}>();
  if (alignment == 8) return body.template operator()<int{8 / sizeof(T)}>();
  body.template operator()<1>();
}

// Gives each row to a team of neighbouring threads, at most a warp. Accesses along a row coalesce,
// and no thread divides to find its place.
struct Teams {
  int shift = 0;

  explicit Teams(i64 items_per_row) {
    while (size() < kWarp && size() < items_per_row) ++shift;
  }
  HD int size() const { return 1 << shift; }
  HD int per_block() const { return kThreads >> shift; }
  i64 blocks(i64 rows) const { return divide_up(rows, per_block()); }
  DEVICE int member() const { return threadIdx.x & (size() - 1); }
  DEVICE int team() const { return threadIdx.x >> shift; }
  DEVICE i64 block_row() const { return static_cast<i64>(blockIdx.x) * per_block(); }
  DEVICE i64 first_row() const { return block_row() + team(); }
  DEVICE i64 row_step() const { return static_cast<i64>(gridDim.x) * per_block(); }
};

// The sum over each `size` neighbouring threads. The whole warp must call it.
template <class T>
DEVICE T sum_over_threads(T value, int size) {
  for (int offset = size / 2; offset > 0; offset /= 2) value += __shfl_xor_sync(~0u, value, offset);
  return value;
}

}  // namespace hsiforge::BACKEND
