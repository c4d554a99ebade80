#include "runtime/threadpool/default_size.h"

#include <algorithm>
#include <bit>
#include <cstdio>
#include <cstdlib>
#include <thread>

#include "pterun/threadpool.h"
#include "runtime/support/cgroup.h"

#ifdef _WIN32
#include <windows.h>
#else
#include <sched.h>
#endif

namespace pterun {
namespace {

int AllowedCpus() {
#ifdef _WIN32
  DWORD_PTR allowed, all;
  if (GetProcessAffinityMask(GetCurrentProcess(), &allowed, &all) && allowed) {
    return std::popcount(allowed);
  }
#else
  cpu_set_t cpus;
  if (sched_getaffinity(0, sizeof(cpus), &cpus) == 0) return CPU_COUNT(&cpus);
#endif
  return static_cast<int>(std::thread::hardware_concurrency());
}

int UsableCpus() {
#ifndef _WIN32
  if (const std::optional<int> quota = CgroupCpus()) return std::min(*quota, AllowedCpus());
#endif
  return AllowedCpus();
}

}  // namespace

int DefaultThreadCount() {
  if (const char* text = std::getenv("PTERUN_NUM_THREADS"); text && *text) {
    char* end;
    const long count = std::strtol(text, &end, 10);
    if (*end == '\0' && count >= 1 && count <= PTERUN_MAX_THREADS) return static_cast<int>(count);
    std::fprintf(stderr, "pterun: ignoring PTERUN_NUM_THREADS=%s; it must be from 1 to %d\n", text,
                 PTERUN_MAX_THREADS);
  }
  return std::clamp(UsableCpus(), 1, PTERUN_MAX_THREADS);
}

}  // namespace pterun
