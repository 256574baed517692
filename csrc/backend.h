// A backend is every kernel compiled for one target: an instruction set, CUDA or its emulator.
#pragma once

#include "arguments.h"

namespace hsiforge {

// Where a kernel runs: `threads` on the CPU, `stream` on the GPU. Given a stream, the CUDA emulator
// runs nothing, and counts its launches in the i64 that it points to.
struct Launch {
  int threads;
  void* stream;
};

struct Kernel {
  const char* name;
  std::size_t words;
  void (*describe)(Signature& signature);
  void (*run)(const u64* words, const Launch& launch);
};

struct Backend {
  const char* name;
  const Kernel* kernels;
  std::size_t count;
};

// The backends that are compiled in and that this processor can run, CPU ones fastest first.
const std::vector<const Backend*>& backends();

// The same in every backend. Throws if a struct's ARGUMENTS leave a field out.
const Signature& signature_of(const std::string& kernel);

void run(const std::string& backend, const std::string& kernel, const std::vector<u64>& words,
         const Launch& launch);

// Faulting a new cube in 4 kB at a time costs more than most kernels take to fill it.
void advise_huge_pages(std::uintptr_t address, u64 bytes);

}  // namespace hsiforge
