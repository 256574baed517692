// The Python module. It checks the names and types of arguments; hsiforge.ops checks their shapes.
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

// An array comes as the name of its dtype and its address.
u64 word_of(const std::string& kernel, const Argument& argument, py::handle value) {
  static const char* const kWanted[] = {"an integer", "a number", "float32", "float64",
                                        "int64",      "int32",    "bool"};
  const char* wanted = kWanted[static_cast<int>(argument.type)];
  std::string found = Py_TYPE(value.ptr())->tp_name;
  if (py::isinstance<py::tuple>(value)) {
    const auto [dtype, address] = value.cast<std::pair<std::string, u64>>();
    if ((found = dtype) == wanted) return address;
  } else if (value.is_none()) {
    if (argument.optional) return 0;
  } else if (argument.type == Type::kInteger) {
    if (PyIndex_Check(value.ptr())) return value.cast<i64>();
  } else if (argument.type == Type::kNumber) {
    if (PyNumber_Check(value.ptr())) return std::bit_cast<u64>(value.cast<double>());
  }
  throw py::type_error("the " + argument.name + " of " + kernel + " must be " + wanted + ", not " +
                       found);
}

// The kernel's struct, from a value for each of its fields.
std::vector<u64> pack(const std::string& kernel, const py::dict& given) {
  const auto& arguments = signature_of(kernel).arguments;
  std::size_t size = 0;
  for (const Argument& argument : arguments) size += argument.words.size();
  std::vector<u64> words(size);
  for (const Argument& argument : arguments) {
    const py::handle value = PyDict_GetItemString(given.ptr(), argument.name.c_str());
    if (!value) throw py::type_error(kernel + " needs its " + argument.name);
    const std::size_t count = argument.words.size();
    if (count == 1) {
      words[argument.words[0]] = word_of(kernel, argument, value);
      continue;
    }
    if (!py::isinstance<py::list>(value) || py::len(value) != count) {
      throw py::type_error("the " + argument.name + " of " + kernel + " must be a list of " +
                           std::to_string(count));
    }
    auto word = argument.words.begin();
    for (py::handle each : value) words[*word++] = word_of(kernel, argument, each);
  }
  if (given.size() != arguments.size()) {
    throw py::type_error(kernel + " was given an argument that it does not have");
  }
  return words;
}

void run_kernel(const std::string& backend, const std::string& kernel, const py::dict& arguments,
                int threads, std::uintptr_t stream) {
  const std::vector<u64> words = pack(kernel, arguments);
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
  module.def("pack", pack);
  module.def("run", run_kernel);
  module.def("backends", backend_names);
  module.def("advise_huge_pages", advise_huge_pages);
  module.def("trim_heap", trim_heap);
  module.attr("cuda_architectures") = HSIFORGE_CUDA_ARCHITECTURES;
}
