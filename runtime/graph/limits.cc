#include "runtime/graph/limits.h"

#include <algorithm>
#include <atomic>

#include "runtime/support/cgroup.h"
#include "runtime/support/error.h"
#include "runtime/support/limits.h"

#ifdef _WIN32
#include <windows.h>
#else
#include <unistd.h>
#endif

namespace pterun {
namespace {

int64_t UsableMemory() {
#ifdef _WIN32
  MEMORYSTATUSEX status{};
  status.dwLength = sizeof(status);
  const int64_t bytes = GlobalMemoryStatusEx(&status) ? status.ullTotalPhys : 0;
#else
  int64_t bytes = int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE);
  if (const auto allowed = CgroupMemory(); allowed && (bytes <= 0 || *allowed < bytes)) {
    bytes = *allowed;
  }
#endif
  return bytes > 0 ? std::min(bytes, kMaxBytes) : kMaxBytes;
}

struct Limit {
  const char* name;
  const char* c_name;
  const char* unit;
  int64_t highest;
  std::atomic<int64_t> value;
};

Limit& Find(pterun_limit limit) {
  static Limit limits[] = {
      {"memory", "PTERUN_LIMIT_MEMORY", "bytes", kMaxBytes, UsableMemory()},
      {"loop_turns", "PTERUN_LIMIT_LOOP_TURNS", "turns", INT64_MAX, 1 << 22},
      {"values", "PTERUN_LIMIT_VALUES", "values", 1 << 30, 1 << 22},
  };
  if (limit < 0 || limit >= std::ssize(limits)) Throw(PTERUN_ERROR_INPUT, "no limit is ", limit);
  return limits[limit];
}

std::string HowToRaise(pterun_limit limit, int64_t amount) {
  const Limit& found = Find(limit);
  if (amount < 0 || amount > found.highest) return Text("it cannot be raised past ", found.highest);
  std::string advice =
      Text("raise it with pterun.set_limits(", found.name, "=N) in Python, pterun_set_limit(",
           found.c_name, ", N) in C or --limit ", found.name, "=N on the command line");
  if (limit != PTERUN_LIMIT_MEMORY) return advice;
  if (const int64_t usable = UsableMemory(); amount > usable) {
    advice += Text(", but the machine or the process's cgroup allows only ", usable, " bytes");
  }
  return advice;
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
        Find(limit).name, " limit of ", GetLimit(limit), "; ", HowToRaise(limit, amount));
}

}  // namespace pterun
