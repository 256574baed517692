// A kernel's arguments are one struct of 8-byte fields, which lists them with ARGUMENTS. Callers
// give them by name, and are held to their types. So one binding serves every kernel, and a call
// can be replayed on another processor.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

// Names every field of the struct. A pointer that may be null is written maybe(pointer). The fields
// of a struct inside it count as its own.
#define ARGUMENTS(...)                \
  template <class Visit>              \
  void describe(Visit& visit) const { \
    visit(#__VA_ARGS__, __VA_ARGS__); \
  }

namespace hsiforge {

using i32 = std::int32_t;
using i64 = std::int64_t;
using u32 = std::uint32_t;
using u64 = std::uint64_t;

template <class T>
struct Maybe {
  const T& field;
};

template <class T>
Maybe<T> maybe(const T& field) {
  return {field};
}

enum class Type {
  kInteger,
  kNumber,
  kFloat32Array,
  kFloat64Array,
  kInt64Array,
  kInt32Array,
  kBoolArray
};

struct Argument {
  std::string name;
  Type type;
  bool optional;
  std::vector<std::size_t> words;  // where it lies in the struct; several for a list
};

struct Signature {
  std::vector<Argument> arguments;

  // One word of the field at `place` in the text of an ARGUMENTS.
  void add(const char* names, int place, Type type, bool optional, std::size_t word);
};

}  // namespace hsiforge
