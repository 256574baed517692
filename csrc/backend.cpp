// Chooses among the backends at run time. Compiled for the baseline processor only.
#include "backend.h"

#include <algorithm>
#include <map>
#include <set>
#include <stdexcept>

#ifdef __linux__
#include <sys/mman.h>
#include <unistd.h>
#endif

namespace hsiforge {

// clang-format off
namespace avx512 { extern const Backend backend; }
namespace avx2 { extern const Backend backend; }
namespace baseline { extern const Backend backend; }
namespace neon { extern const Backend backend; }
namespace cuda { extern const Backend backend; }
namespace emulated_avx512 { extern const Backend backend; }
namespace emulated_cuda { extern const Backend backend; }
// clang-format on

static std::vector<const Backend*> detect_backends() {
  std::vector<const Backend*> found;
#if defined(__x86_64__)
  const bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  if (has_avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl")) {
    found.push_back(&avx512::backend);
  }
  if (has_avx2) found.push_back(&avx2::backend);
#endif
#if defined(__aarch64__)
  found.push_back(&neon::backend);
#else
  found.push_back(&baseline::backend);
#endif
#ifdef HSIFORGE_HAS_CUDA
  found.push_back(&cuda::backend);
#endif
#ifdef HSIFORGE_HAS_EMULATED_CUDA
  found.push_back(&emulated_avx512::backend);
  found.push_back(&emulated_cuda::backend);
#endif
  return found;
}

const std::vector<const Backend*>& backends() {
  static const auto found = detect_backends();
  return found;
}

void Signature::add(const char* names, int place, Type type, bool optional, std::size_t word) {
  std::string name = names;
  for (; place > 0; --place) name.erase(0, name.find(',') + 1);
  name.erase(0, optional ? name.find('(') + 1 : name.find_first_not_of(' '));
  name = name.substr(0, name.find_first_of(",)"));
  auto found = std::ranges::find(arguments, name, &Argument::name);
  if (found == arguments.end()) found = arguments.insert(found, {name, type, optional, {}});
  found->words.push_back(word);
}

static std::map<std::string, Signature> describe_kernels(const Backend& backend) {
  std::map<std::string, Signature> signatures;
  for (std::size_t i = 0; i < backend.count; ++i) {
    const Kernel& kernel = backend.kernels[i];
    kernel.describe(signatures[kernel.name]);
    std::set<std::size_t> words;
    for (const Argument& each : signatures[kernel.name].arguments) {
      words.insert(each.words.begin(), each.words.end());
    }
    if (words.size() != kernel.words) {
      throw std::logic_error(std::string("the ARGUMENTS of ") + kernel.name + " lack a field");
    }
  }
  return signatures;
}

const Signature& signature_of(const std::string& kernel) {
  static const auto signatures = describe_kernels(*backends()[0]);
  const auto found = signatures.find(kernel);
  if (found == signatures.end()) throw std::invalid_argument("there is no kernel " + kernel);
  return found->second;
}

void run(const std::string& backend, const std::string& kernel, const std::vector<u64>& words,
         const Launch& launch) {
  for (const Backend* candidate : backends()) {
    if (backend != candidate->name) continue;
    for (std::size_t i = 0; i < candidate->count; ++i) {
      const Kernel& entry = candidate->kernels[i];
      if (kernel == entry.name && words.size() == entry.words) {
        return entry.run(words.data(), launch);
      }
    }
  }
  throw std::invalid_argument("no kernel " + kernel + " with " + std::to_string(words.size()) +
                              " arguments in backend " + backend);
}

void advise_huge_pages([[maybe_unused]] std::uintptr_t address, [[maybe_unused]] u64 bytes) {
#ifdef MADV_HUGEPAGE
  const u64 lead = address % sysconf(_SC_PAGESIZE);
  madvise(reinterpret_cast<void*>(address - lead), bytes + lead, MADV_HUGEPAGE);
#endif
}

}  // namespace hsiforge
