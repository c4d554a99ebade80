// What is known of an operator apart from its code, and names that are checked when they compile.
#pragma once

#include <algorithm>
#include <optional>
#include <span>
#include <string_view>

#include "pterun/operator.h"
#include "runtime/support/error.h"

namespace pterun {

// How eager PyTorch lays out an operator's results, which decides what as_strided reads of them.
enum class EagerLayoutRule {
  kUnlisted,
  kRowMajor,
  // It starts from a copy of input 0, with its strides.
  kLikeInput,
  // The exporter also writes it for its in-place form, which keeps an operand's layout.
  kRowMajorOrInPlace,
  // Channels-last if it takes an operand to be so. That can turn on the stride of an axis of size
  // 1, and on which library eager calls.
  kRowMajorOrChannelsLast,
};

// Calls visit(position, name, is_mutated) for each of pterun_operator_definition::arguments.
template <typename Visit>
constexpr void ForEachArgument(std::string_view arguments, const Visit& visit) {
  size_t position = 0;
  for (size_t begin = 0; begin < arguments.size();) {
    const size_t end = std::min(arguments.find(' ', begin), arguments.size());
    if (end > begin) {
      const bool is_mutated = arguments[end - 1] == '!';
      visit(position++, arguments.substr(begin, end - begin - is_mutated), is_mutated);
    }
    begin = end + 1;
  }
}

constexpr uint32_t CountArguments(std::string_view arguments) {
  uint32_t count = 0;
  ForEachArgument(arguments, [&](size_t, std::string_view, bool) { ++count; });
  return count;
}

constexpr std::optional<size_t> FindArgument(std::string_view arguments, std::string_view name) {
  std::optional<size_t> found;
  ForEachArgument(arguments, [&](size_t position, std::string_view argument, bool) {
    if (!found && argument == name) found = position;
  });
  return found;
}

// Throws if there is none of that name, which in a constant expression fails to compile.
template <typename Operator>
constexpr size_t PositionOf(const Operator& op, std::string_view argument) {
  const std::optional<size_t> position = FindArgument(op.arguments, argument);
  if (!position) {
    Throw(PTERUN_ERROR_INPUT, op.name, " has no argument '", argument, "', only: ", op.arguments);
  }
  return *position;
}

// The first three are as in pterun_operator_definition.
struct Schema {
  const char* name;
  const char* arguments;
  uint32_t flags = 0;
  EagerLayoutRule eager_layout = EagerLayoutRule::kUnlisted;
};

// The table is sorted by name.
constexpr const Schema* FindSchema(std::span<const Schema> table, std::string_view name) {
  const auto found = std::partition_point(table.begin(), table.end(),
                                          [&](const Schema& schema) { return schema.name < name; });
  return found != table.end() && found->name == name ? &*found : nullptr;
}

// A string literal that fails to compile unless one of the tables has an operator of that name.
template <const auto&... kTables>
struct NameIn : Schema {
  consteval NameIn(const char* name) : Schema(Find(name)) {}

  // A plugin may have given the name to an operator with other arguments.
  bool Is(const char* other_name, size_t other_input_count) const {
    return std::string_view(name) == other_name && input_count == other_input_count;
  }

  uint32_t input_count = CountArguments(arguments);

 private:
  static consteval Schema Find(std::string_view name) {
    for (const std::span<const Schema> table : {std::span<const Schema>(kTables)...}) {
      const auto is_before = [&](const Schema& schema) { return schema.name < name; };
      const auto found = std::partition_point(table.begin(), table.end(), is_before);
      if (found != table.end() && found->name == name) return *found;
    }
    throw "no operator has this name";
  }
};

}  // namespace pterun
