// Inside a library, errors are exceptions. Guard() and Check() convert them at its C boundary.
#pragma once

#include <concepts>
#include <cstdio>
#include <memory>
#include <new>
#include <ranges>
#include <stdexcept>
#include <string>
#include <string_view>

#include "pterun/c_api.h"

namespace pterun {

template <typename T>
void AppendText(std::string& text, const T& part) {
  if constexpr (std::convertible_to<T, std::string_view>) {
    text += part;
  } else if constexpr (std::integral<T>) {
    text += std::to_string(part);
  } else if constexpr (std::floating_point<T>) {
    char digits[32];
    std::snprintf(digits, sizeof(digits), "%.15g", part);
    text += digits;
  } else {
    text += '[';
    for (const char* separator = ""; const auto& item : part) {
      text += separator;
      AppendText(text, item);
      separator = ", ";
    }
    text += ']';
  }
}

// Joins strings, numbers and ranges, which print as [1, 2, 3].
template <typename... Parts>
std::string Text(const Parts&... parts) {
  std::string text;
  (AppendText(text, parts), ...);
  return text;
}

class Error : public std::runtime_error {
 public:
  Error(pterun_error_code code, const std::string& message)
      : std::runtime_error(message), code_(code) {}
  pterun_error_code code() const { return code_; }

 private:
  pterun_error_code code_;
};

template <typename... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void Throw(pterun_error_code code, const Parts&... parts) {
  throw Error(code, Text(parts...));
}

// Runs `body`, and puts `context()` in front of the message of any Error that it throws.
template <typename Context, typename Body>
decltype(auto) WithContext(const Context& context, const Body& body) {
  try {
    return body();
  } catch (const Error& error) {
    Throw(error.code(), context(), ": ", error.what());
  }
}

inline constexpr char kOutOfMemory[] =
    "out of memory: the system refused, so raising pterun's limits will not help; give the process "
    "more memory, or export with smaller bounds";

// The exception being handled, as a C error.
[[gnu::cold]] inline pterun_error* CurrentError() noexcept {
  try {
    throw;
  } catch (const Error& error) {
    return pterun_error_new(error.code(), error.what());
  } catch (const std::bad_alloc&) {
    return pterun_error_new(PTERUN_ERROR_LIMIT, kOutOfMemory);
  } catch (const std::exception& error) {
    return pterun_error_new(PTERUN_ERROR_EXECUTION, error.what());
  }
}

template <typename Body>
pterun_error* Guard(const Body& body) noexcept {
  try {
    body();
    return nullptr;
  } catch (const std::exception&) {
    return CurrentError();
  }
}

// Takes ownership of a C error and throws it.
inline void Check(pterun_error* error) {
  if (!error) [[likely]]
    return;
  const std::unique_ptr<pterun_error, decltype(&pterun_error_free)> owner(error, pterun_error_free);
  Throw(pterun_error_get_code(error), pterun_error_get_message(error));
}

}  // namespace pterun
