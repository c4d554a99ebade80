#include "kernels/simd/cpu.h"

#include <algorithm>
#include <atomic>
#include <cstdio>

#ifdef __x86_64__
#include <cpuid.h>
#endif
#ifdef __linux__
#include <sys/syscall.h>
#include <unistd.h>
#endif

namespace pterun::simd {
namespace {

// 0 if it is not known.
int64_t ReadCoreCacheBytes() {
#ifdef __x86_64__
  unsigned a, b, c, d;
  // Intel lists its caches in leaf 4. In a virtual machine it may get AMD's leaf wrong.
  constexpr unsigned kMostCaches = 8;
  for (unsigned i = 0; i < kMostCaches && __get_cpuid_count(4, i, &a, &b, &c, &d) && a % 32; ++i) {
    const int64_t ways = (b >> 22) + 1, partitions = (b >> 12) % 1024 + 1, line = b % 4096 + 1;
    if ((a >> 5) % 8 == 2) return ways * partitions * line * (int64_t{c} + 1);
  }
  return __get_cpuid(0x80000006, &a, &b, &c, &d) ? int64_t{c >> 16} << 10 : 0;
#else
  int kibibytes = 0;
  if (std::FILE* const file = std::fopen("/sys/devices/system/cpu/cpu0/cache/index2/size", "re")) {
    if (std::fscanf(file, "%dK", &kibibytes) != 1) kibibytes = 0;
    std::fclose(file);
  }
  return int64_t{kibibytes} << 10;
#endif
}

}  // namespace

int64_t CoreCacheBytes() {
  static constinit std::atomic<int64_t> known = 0;
  if (const int64_t bytes = known.load(std::memory_order_relaxed)) return bytes;
  const int64_t read = ReadCoreCacheBytes();
  // Threads on different kinds of core would read different sizes, so the first one wins.
  int64_t none = 0;
  known.compare_exchange_strong(none, read ? std::clamp<int64_t>(read, 1 << 18, 1 << 21) : 1 << 20);
  return known.load();
}

int64_t FusedCacheBytes() {
  return std::clamp<int64_t>(1 << 20, CoreCacheBytes(), 2 * CoreCacheBytes());
}

bool HasSpareAdders() {
#ifdef __x86_64__
  // Zen 3 and 4 have such adders too. On Zen 3 paired tiles are slower, and Zen 4 is untimed.
  constexpr unsigned kZen5 = 0x1A;
  unsigned a, b, c, d;
  __builtin_cpu_init();
  return __builtin_cpu_is("amd") && __get_cpuid(1, &a, &b, &c, &d) &&
         (a >> 8) % 16 + (a >> 20) % 256 >= kZen5;
#else
  return false;
#endif
}

bool RequestAmx() {
#if defined(__x86_64__) && defined(__linux__)
  constexpr int kRequestPermission = 0x1023, kTileData = 18;
  return __builtin_cpu_supports("amx-int8") && __builtin_cpu_supports("amx-bf16") &&
         syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
#else
  return false;
#endif
}

}  // namespace pterun::simd
