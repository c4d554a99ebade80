#include "runtime/threadpool/default_size.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <thread>
#include <vector>

#include "pterun/threadpool.h"
#include "runtime/support/cgroup.h"

#ifdef _WIN32
#include <windows.h>
#else
#include <sched.h>
#endif

namespace pterun {
namespace {

#ifdef _WIN32
// Returns 0 if the system does not say.
int AllowedCores() {
  const HANDLE process = GetCurrentProcess();
  alignas(DWORD) USHORT groups[64];
  USHORT group_count = std::size(groups);
  if (!GetProcessGroupAffinity(process, &group_count, groups)) return 0;
  // Only a process within one processor group has an affinity mask.
  DWORD_PTR allowed, all;
  if (group_count > 1 || !GetProcessAffinityMask(process, &allowed, &all)) allowed = ~DWORD_PTR{0};

  DWORD bytes = 0;
  GetLogicalProcessorInformationEx(RelationProcessorCore, nullptr, &bytes);
  std::vector<std::byte> records(bytes);
  const auto record_at = [&](DWORD offset) {
    return reinterpret_cast<SYSTEM_LOGICAL_PROCESSOR_INFORMATION_EX*>(records.data() + offset);
  };
  if (!GetLogicalProcessorInformationEx(RelationProcessorCore, record_at(0), &bytes)) return 0;
  int cores = 0;
  for (DWORD offset = 0; offset < bytes; offset += record_at(offset)->Size) {
    const GROUP_AFFINITY& core = record_at(offset)->Processor.GroupMask[0];
    if ((core.Mask & allowed) && std::count(groups, groups + group_count, core.Group)) ++cores;
  }
  return cores;
}
#else
// Returns 0 if the system does not say.
int AllowedCores() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof(allowed), &allowed) != 0) return 0;
  std::vector<int> cpus;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &allowed)) cpus.push_back(cpu);
  }
  return CountCores(cpus);
}
#endif

}  // namespace

int CountCores(std::span<const int> cpus, const std::string& root) {
  // The CPUs of one core all have the same list of siblings.
  std::vector<std::string> cores;
  for (const int cpu : cpus) {
    const std::string siblings =
        cgroup::ReadFile(root + "/sys/devices/system/cpu/cpu" + std::to_string(cpu) +
                         "/topology/thread_siblings_list");
    if (siblings.empty() || std::ranges::count(cores, siblings) == 0) cores.push_back(siblings);
  }
  return static_cast<int>(cores.size());
}

int UsableCores() {
  int cores = AllowedCores();
  if (cores == 0) cores = static_cast<int>(std::thread::hardware_concurrency());
#ifndef _WIN32
  if (const std::optional<int> quota = CgroupCpus()) cores = std::min(cores, *quota);
#endif
  return std::clamp(cores, 1, PTERUN_MAX_THREADS);
}

int DefaultThreadCount() {
  if (const char* text = std::getenv("PTERUN_NUM_THREADS"); text && *text) {
    char* end;
    const long count = std::strtol(text, &end, 10);
    if (*end == '\0' && count >= 1 && count <= PTERUN_MAX_THREADS) return static_cast<int>(count);
    std::fprintf(stderr, "pterun: ignoring PTERUN_NUM_THREADS=%s; it must be from 1 to %d\n", text,
                 PTERUN_MAX_THREADS);
  }
  return UsableCores();
}

}  // namespace pterun
