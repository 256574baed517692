// Runs one recorded kernel call, so that the Python parity tests reach processors that only an
// emulator offers. Usage: replay BACKEND KERNEL FILE WORD...
// A word is an integer, or @OFFSET for a pointer into FILE, which the kernel changes in place.
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>

#include "backend.h"

int main(int argc, char** argv) {
  using namespace hsiforge;
  if (argc < 4) {
    for (const Backend* backend : backends()) std::puts(backend->name);
    return 0;
  }
  const int file = open(argv[3], O_RDWR);
  void* memory =
      mmap(nullptr, lseek(file, 0, SEEK_END), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (memory == MAP_FAILED) return std::perror(argv[3]), 1;
  std::vector<u64> words;
  for (int i = 4; i < argc; ++i) {
    const bool pointer = argv[i][0] == '@';
    words.push_back(std::stoll(argv[i] + pointer) + (pointer ? reinterpret_cast<u64>(memory) : 0));
  }
  run(argv[1], argv[2], words, {2, nullptr});
}
