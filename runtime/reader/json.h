#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace pterun {

// As much of a JSON value as a tree spec needs.
struct Json {
  enum class Kind { kNull, kInteger, kString, kArray, kObject, kOther };

  // Empty unless all of the text is one value, nested at most kMaxDepth deep.
  static std::optional<Json> Parse(std::string_view text);
  static constexpr int kMaxDepth = 128;

  // Null unless this is an object with that member.
  const Json* Find(std::string_view name) const;

  Kind kind = Kind::kNull;
  int64_t integer = 0;
  std::string string{};  // In UTF-8.
  // An array's items, or an object's names and values in turn.
  std::vector<Json> items{};
};

}  // namespace pterun
