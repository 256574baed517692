// Runs one recorded kernel call, so that the Python parity tests reach emulated processors and
// sanitized builds. Usage: replay BACKEND KERNEL FILE WORD...
// A word is an integer, or OFFSET+SIZE for an array in FILE, which is written back afterwards.
#include <cstdlib>
#include <fstream>

#include "backend.h"

int main(int argc, char** argv) {
  using namespace hsiforge;
  if (argc < 4) return 2;
  std::fstream file(argv[3], std::ios::in | std::ios::out | std::ios::binary);
  file.exceptions(std::ios::failbit);
  // Each array is its own allocation, so that AddressSanitizer sees an overrun.
  std::vector<std::pair<i64, std::vector<char>>> arrays;
  std::vector<u64> words;
  for (int i = 4; i < argc; ++i) {
    char* rest;
    words.push_back(std::strtoll(argv[i], &rest, 10));
    if (*rest != '+') continue;
    auto& [offset, bytes] = arrays.emplace_back(words.back(), std::vector<char>(std::atoll(rest)));
    file.seekg(offset).read(bytes.data(), bytes.size());
    words.back() = reinterpret_cast<u64>(bytes.data());
  }
  run(argv[1], argv[2], words, {2, nullptr});
  for (const auto& [offset, bytes] : arrays) file.seekp(offset).write(bytes.data(), bytes.size());
}
