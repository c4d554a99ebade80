#pragma once

#include <chrono>
#include <cstdint>

namespace pterun {

inline int64_t NowNs() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

}  // namespace pterun
