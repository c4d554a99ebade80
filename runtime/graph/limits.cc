#include "runtime/graph/limits.h"

#include <algorithm>
#include <atomic>

#include "runtime/support/error.h"
#include "runtime/support/limits.h"

#ifdef _WIN32
#include <windows.h>
#else
#include <unistd.h>
#endif

namespace pterun {
namespace {

int64_t PhysicalMemory() {
#ifdef _WIN32
  MEMORYSTATUSEX status{};
  status.dwLength = sizeof(status);
  const int64_t bytes = GlobalMemoryStatusEx(&status) ? status.ullTotalPhys : 0;
#else
  const int64_t bytes = int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE);
#endif
  return bytes > 0 ? std::min(bytes, kMaxBytes) : kMaxBytes;
}

struct Limit {
  const char* name;
  const char* unit;
  int64_t highest;
  std::atomic<int64_t> value;
};

Limit& Find(pterun_limit limit) {
  static Limit limits[] = {
      {"memory", "bytes", kMaxBytes, PhysicalMemory()},
      {"loop_turns", "turns", INT64_MAX, 1 << 22},
      {"values", "values", 1 << 30, 1 << 22},
  };
  if (limit < 0 || limit >= std::ssize(limits)) Throw(PTERUN_ERROR_INPUT, "no limit is ", limit);
  return limits[limit];
}

}  // namespace

int64_t GetLimit(pterun_limit limit) { return Find(limit).value.load(std::memory_order_relaxed); }

void SetLimit(pterun_limit limit, int64_t value) {
  Limit& found = Find(limit);
  if (value < 1 || value > found.highest) {
    Throw(PTERUN_ERROR_INPUT, "the ", found.name, " limit must be from 1 to ", found.highest);
  }
  found.value = value;
}

void CheckLimit(pterun_limit limit, int64_t amount, std::string_view what) {
  if (amount >= 0 && amount <= GetLimit(limit)) return;
  Throw(PTERUN_ERROR_LIMIT, what, " ", amount, " ", Find(limit).unit, ", past the ",
        Find(limit).name, " limit of ", GetLimit(limit));
}

}  // namespace pterun
