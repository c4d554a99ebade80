#pragma once

#include <optional>
#include <unordered_map>

#include "runtime/reader/container.h"
#include "runtime/reader/key_checker.h"

namespace pterun {

// A .ptd: named tensors that a program keeps outside itself.
class DataFile {
 public:
  explicit DataFile(std::unique_ptr<Source> source);

  const Source& source() const { return container_.source(); }
  int64_t WeightBytes() const;
  void AddKeysTo(KeyChecker& checker) const;

  // The entry's bytes, if there is one. Throws if it is not the tensor that the program declares,
  // unless that is null.
  std::optional<ByteSpan> Find(std::string_view key, const TensorValue* declared) const;

 private:
  Container container_;
  std::unordered_map<std::string_view, uint32_t> entries_;
};

}  // namespace pterun
