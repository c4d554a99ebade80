#pragma once

#include "runtime/support/error.h"

namespace pterun {

constexpr bool IsNumber(pterun_kind kind) {
  return kind == PTERUN_KIND_INT || kind == PTERUN_KIND_DOUBLE || kind == PTERUN_KIND_BOOL;
}

constexpr const char* KindName(pterun_kind kind) {
  switch (kind) {
    case PTERUN_KIND_NONE: return "None";
    case PTERUN_KIND_TENSOR: return "a tensor";
    case PTERUN_KIND_INT: return "an int";
    case PTERUN_KIND_DOUBLE: return "a float";
    case PTERUN_KIND_BOOL: return "a bool";
    case PTERUN_KIND_STRING: return "a string";
    case PTERUN_KIND_LIST: return "a list";
    default: return "of no known kind";
  }
}

// An input or an output in a message: "input 1", or "input 1 (mask)" if it has a name.
inline std::string Label(const char* noun, size_t index, std::string_view name) {
  return name.empty() ? Text(noun, " ", index) : Text(noun, " ", index, " (", name, ")");
}

inline std::string LiteralText(const pterun_value& value) {
  switch (value.kind) {
    case PTERUN_KIND_INT: return Text(value.as.integer);
    case PTERUN_KIND_DOUBLE: return Text(value.as.real);
    case PTERUN_KIND_BOOL: return value.as.boolean ? "True" : "False";
    case PTERUN_KIND_STRING: return Text("'", value.as.string, "'");
    default: return KindName(value.kind);
  }
}

}  // namespace pterun
