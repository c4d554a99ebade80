#pragma once

#include <set>
#include <tuple>
#include <unordered_map>

#include "runtime/reader/container.h"

namespace pterun {

// What a .pte or a .ptd stores under a key.
struct KeyedData {
  const Source* source;
  ByteSpan bytes;
  // A tensor's dtype, shape and layout as text. Empty for a delegate's bytes, which have none.
  std::string layout{};
};

// Makes sure that a key means one thing in all of a program's files.
class KeyChecker {
 public:
  // `budget` is the most bytes to compare. Entries that overlap could make a small file take much
  // time.
  explicit KeyChecker(size_t budget) : budget_(budget) {}

  // Throws if the key has been added with other data.
  void Add(std::string_view key, KeyedData data);

 private:
  bool HaveEqualBytes(const KeyedData& first, const KeyedData& second);

  size_t budget_;
  std::unordered_map<std::string_view, KeyedData> seen_;
  // Tied weights have several keys for one segment.
  std::set<std::tuple<const std::byte*, const std::byte*, size_t>> known_equal_;
};

}  // namespace pterun
