#include "runtime/graph/limits.h"

#include <algorithm>
#include <atomic>
#include <utility>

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

// The memory limit is 0 until it is first needed.
constinit Limit limits[] = {
    {"memory", "PTERUN_LIMIT_MEMORY", "bytes", kMaxBytes, 0},
    {"loop_turns", "PTERUN_LIMIT_LOOP_TURNS", "turns", INT64_MAX, 1 << 22},
    {"values", "PTERUN_LIMIT_VALUES", "values", 1 << 30, 1 << 22},
};

constinit thread_local const Limits* in_force = nullptr;

Limit& Find(pterun_limit limit) {
  if (limit < 0 || limit >= std::ssize(limits)) Throw(PTERUN_ERROR_INPUT, "no limit is ", limit);
  return limits[limit];
}

void CheckValue(const Limit& limit, int64_t value) {
  if (value >= 1 && value <= limit.highest) return;
  Throw(PTERUN_ERROR_INPUT, "the ", limit.name, " limit must be from 1 to ", limit.highest);
}

bool IsProgramsOwn(pterun_limit limit) { return in_force && (*in_force)[limit] != 0; }

std::string HowToRaise(pterun_limit limit, int64_t amount) {
  const Limit& found = Find(limit);
  if (amount < 0 || amount > found.highest) return Text("it cannot be raised past ", found.highest);
  std::string advice =
      IsProgramsOwn(limit)
          ? Text("raise it with pterun.load(..., limits={\"", found.name, "\": N}) in Python, or ",
                 found.name, "_limit of pterun_load_options in C")
          : Text("raise it with pterun.set_limits(", found.name, "=N) in Python, pterun_set_limit(",
                 found.c_name, ", N) in C or --limit ", found.name, "=N on the command line");
  if (limit != PTERUN_LIMIT_MEMORY) return advice;
  if (const int64_t usable = UsableMemory(); amount > usable) {
    advice += Text(", but the machine or the process's cgroup allows only ", usable, " bytes");
  }
  return advice;
}

}  // namespace

int64_t GetProcessLimit(pterun_limit limit) {
  std::atomic<int64_t>& value = Find(limit).value;
  if (int64_t unset = 0; value == unset) value.compare_exchange_strong(unset, UsableMemory());
  return value;
}

void SetProcessLimit(pterun_limit limit, int64_t value) {
  CheckValue(Find(limit), value);
  Find(limit).value = value;
}

void CheckLimitValues(const Limits& values) {
  for (size_t limit = 0; limit < values.size(); ++limit) {
    if (values[limit] != 0) CheckValue(limits[limit], values[limit]);
  }
}

LimitScope::LimitScope(const Limits& limits) : outer_(std::exchange(in_force, &limits)) {}

LimitScope::~LimitScope() { in_force = outer_; }

int64_t GetLimit(pterun_limit limit) {
  return IsProgramsOwn(limit) ? (*in_force)[limit] : GetProcessLimit(limit);
}

void CheckLimit(pterun_limit limit, int64_t amount, std::string_view what) {
  if (amount >= 0 && amount <= GetLimit(limit)) return;
  Throw(PTERUN_ERROR_LIMIT, what, " ", amount, " ", Find(limit).unit, ", past the ",
        Find(limit).name, " limit of ", GetLimit(limit), "; ", HowToRaise(limit, amount));
}

}  // namespace pterun
