// A backend is every kernel compiled for one target: an instruction set, CUDA or its emulator.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace hsiforge {

using i32 = std::int32_t;
using i64 = std::int64_t;
using u32 = std::uint32_t;
using u64 = std::uint64_t;

// Where a kernel runs: `threads` on the CPU, `stream` on the GPU.
struct Launch {
  int threads;
  void* stream;
};

// A kernel's arguments are one struct of 8-byte fields (pointers, i64, double), which callers fill
// in order. So one binding serves every kernel, and a call can be replayed on another processor.
struct Kernel {
  const char* name;
  std::size_t words;
  void (*run)(const u64* words, const Launch& launch);
};

struct Backend {
  const char* name;
  const Kernel* kernels;
  std::size_t count;
};

// The backends that are compiled in and that this processor can run, CPU ones fastest first.
const std::vector<const Backend*>& backends();

void run(const std::string& backend, const std::string& kernel, const std::vector<u64>& words,
         const Launch& launch);

// Faulting a new cube in 4 kB at a time costs more than most kernels take to fill it.
void advise_huge_pages(std::uintptr_t address, u64 bytes);

}  // namespace hsiforge
