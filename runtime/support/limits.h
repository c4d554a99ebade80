// What a program may ask for. docs/runtime.md lists these.
#pragma once

#include <cstdint>

namespace pterun {

// One tensor, and separately all of a method's working memory, state or folded constants.
inline constexpr int64_t kMaxBytes = int64_t{64} << 30;

// Backward jumps in one call.
inline constexpr int64_t kMaxLoopIterations = int64_t{1} << 22;

}  // namespace pterun
