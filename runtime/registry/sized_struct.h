#pragma once

#include <algorithm>
#include <cstring>
#include <span>

#include "runtime/support/error.h"

namespace pterun {

template <typename Struct>
size_t CheckedSize(const Struct& given, const char* type) {
  constexpr size_t kLargest = 4096;
  const size_t size = given.struct_size;
  if (size < sizeof(size) || size > kLargest || size % alignof(Struct) != 0) {
    Throw(PTERUN_ERROR_INPUT, "struct_size is ", size, ", but must be sizeof(", type, ")");
  }
  return size;
}

// Copies a struct that starts with `struct_size`, whichever version of the headers its caller had.
// The fields that the caller lacks are 0, as are all for null. It may not set any that we lack.
template <typename Struct>
Struct ReadSized(const Struct* given, const char* type) {
  Struct copy{};
  if (!given) return copy;
  const size_t size = CheckedSize(*given, type);
  const size_t known = std::min(size, sizeof(Struct));
  const std::span newer(reinterpret_cast<const char*>(given) + known, size - known);
  if (std::ranges::count(newer, 0) != std::ssize(newer)) {
    Throw(PTERUN_ERROR_UNSUPPORTED, "the ", type, " sets fields of a later version of pterun");
  }
  std::memcpy(&copy, given, known);
  return copy;
}

// Fills the fields that both the caller's headers and ours have.
template <typename Struct>
void WriteSized(Struct& to, Struct from, const char* type) {
  from.struct_size = CheckedSize(to, type);
  std::memcpy(&to, &from, std::min(from.struct_size, sizeof(Struct)));
}

}  // namespace pterun
