// The Python module. It sees only pointers and sizes; hsiforge.ops checks what they stand for.
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <bit>

#include "backend.h"

#ifdef __GLIBC__
#include <malloc.h>
#endif

namespace py = pybind11;
using namespace hsiforge;

namespace {

void run_kernel(const std::string& backend, const std::string& kernel, const py::list& arguments,
                int threads, std::uintptr_t stream) {
  std::vector<u64> words;
  words.reserve(arguments.size());
  for (py::handle argument : arguments) {
    if (py::isinstance<py::float_>(argument)) {
      words.push_back(std::bit_cast<u64>(argument.cast<double>()));
    } else {
      words.push_back(argument.is_none() ? 0 : argument.cast<i64>());
    }
  }
  py::gil_scoped_release release;
  run(backend, kernel, words, {threads, reinterpret_cast<void*>(stream)});
}

std::vector<std::string> backend_names() {
  std::vector<std::string> names;
  for (const Backend* backend : backends()) names.emplace_back(backend->name);
  return names;
}

// glibc keeps what was freed below its last allocation, unless it is asked.
void trim_heap() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

}  // namespace

PYBIND11_MODULE(_core, module) {
  module.def("run", run_kernel);
  module.def("backends", backend_names);
  module.def("advise_huge_pages", advise_huge_pages);
  module.def("trim_heap", trim_heap);
  module.attr("cuda_architectures") = HSIFORGE_CUDA_ARCHITECTURES;
}
