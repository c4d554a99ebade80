// Errors for a sound file from an ExecuTorch that this pterun does not know.
#pragma once

#include <algorithm>

#include "runtime/compatibility/release.h"
#include "runtime/support/error.h"

namespace pterun {

template <typename... Parts>
[[noreturn]] void TooNew(const Parts&... parts) {
  Throw(PTERUN_ERROR_UNSUPPORTED, parts...,
        "; the file is too new. Upgrade pterun, or export with "
        "ExecuTorch " PTERUN_EXECUTORCH_RELEASE);
}

template <typename... Parts>
[[noreturn]] void TooOld(const Parts&... parts) {
  Throw(PTERUN_ERROR_UNSUPPORTED, parts...,
        "; the file is too old. Export it again, with ExecuTorch " PTERUN_EXECUTORCH_RELEASE);
}

// A tag, such as ET12, is two letters that name a format and two digits that count its versions.
// Throws if `found` is a version of the `known` tag's format other than that one.
inline void RefuseOtherVersion(std::string_view owner, const char* what, std::string_view found,
                               std::string_view known) {
  const auto is_digit = [](char c) { return c >= '0' && c <= '9'; };
  if (found == known || found.size() != known.size() || !found.starts_with(known.substr(0, 2)) ||
      !std::ranges::all_of(found.substr(2), is_digit)) {
    return;
  }
  const std::string problem =
      Text(owner, " has ", what, " ", found, ", but this pterun reads ", known);
  if (found < known) TooOld(problem);
  TooNew(problem);
}

}  // namespace pterun
