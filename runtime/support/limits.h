// What a program may ask for. docs/runtime.md lists these.
#pragma once

#include <cstdint>

namespace pterun {

// The highest that the memory limit can be set. No checked size is larger, so arithmetic on a few
// of them cannot overflow.
inline constexpr int64_t kMaxBytes = int64_t{1} << 40;

}  // namespace pterun
