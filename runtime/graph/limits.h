// The limits of c_api.h, which a process and each load can adjust.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "pterun/c_api.h"

namespace pterun {

// The process's. Both throw for an unknown limit.
int64_t GetProcessLimit(pterun_limit limit);
void SetProcessLimit(pterun_limit limit, int64_t value);

// A program's own, by pterun_limit. 0 stands for the process's.
using Limits = std::array<int64_t, 3>;
void CheckLimitValues(const Limits& limits);

// Puts a program's limits in force on this thread.
class LimitScope {
 public:
  explicit LimitScope(const Limits& limits);
  LimitScope(const LimitScope&) = delete;
  ~LimitScope();

 private:
  const Limits* const outer_;
};

// The one in force on this thread.
int64_t GetLimit(pterun_limit limit);

// Throws if `amount` is past the limit. `what` is the subject of the message: "its buffers need".
void CheckLimit(pterun_limit limit, int64_t amount, std::string_view what);

}  // namespace pterun
