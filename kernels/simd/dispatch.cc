#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <string_view>

#include "kernels/simd/cpu.h"
#include "kernels/simd/kernels.h"
#include "runtime/support/error.h"

#ifdef __aarch64__
#include <sys/auxv.h>
#endif

namespace pterun::simd {

// Each namespace is defined by one compilation of kernels.cc.
namespace avx512 {
extern const Kernels kKernels, kWithInt8, kWithBfloat16, kWithMatrices;
}
namespace avx2 {
extern const Kernels kKernels, kWithInt8;
}
namespace baseline {
extern const Kernels kKernels;
}
namespace neon {
extern const Kernels kKernels, kWithInt8, kWithBfloat16, kWithMatrices;
}

namespace {

// A cap allows the sets from its own onwards. Every name is accepted on every CPU, so that one
// setting can serve a mixed fleet.
constexpr std::array<std::string_view, 11> kNames = {
    "amx",       "avx512_bf16", "avx512_vnni", "avx512", "avx2_vnni", "avx2",
    "neon_i8mm", "neon_bf16",   "neon_dot",    "neon",   "baseline"};

std::string_view Cap() {
  const char* setting = std::getenv("PTERUN_ISA");
  return setting && *setting ? setting : kNames[0];
}

bool IsAllowed(const Kernels& kernels) {
  return std::ranges::find(kNames, Cap()) <= std::ranges::find(kNames, kernels.name);
}

const Kernels& Choose() {
#ifdef __x86_64__
  // These checks include the operating system's support for the registers.
  __builtin_cpu_init();
  const bool has_avx512 = __builtin_cpu_supports("x86-64-v4");
  const bool has_int8 = has_avx512 && __builtin_cpu_supports("avx512vnni");
  const bool has_bfloat16 = has_int8 && __builtin_cpu_supports("avx512bf16");
  if (has_bfloat16 && IsAllowed(avx512::kWithMatrices) && RequestAmx()) {
    return avx512::kWithMatrices;
  }
  if (has_bfloat16 && IsAllowed(avx512::kWithBfloat16)) return avx512::kWithBfloat16;
  if (has_int8 && IsAllowed(avx512::kWithInt8)) return avx512::kWithInt8;
  if (has_avx512 && IsAllowed(avx512::kKernels)) return avx512::kKernels;
  const bool has_avx2 = __builtin_cpu_supports("x86-64-v3");
  if (has_avx2 && __builtin_cpu_supports("avxvnni") && IsAllowed(avx2::kWithInt8))
    return avx2::kWithInt8;
  if (has_avx2 && IsAllowed(avx2::kKernels)) return avx2::kKernels;
  return baseline::kKernels;
#else
  // HWCAP2_I8MM and HWCAP2_BF16, which glibc 2.28 predates.
  constexpr unsigned long kMatrixBit = 1 << 13, kBfloat16Bit = 1 << 14;
  const bool has_int8 = getauxval(AT_HWCAP) & HWCAP_ASIMDDP;
  const bool has_bfloat16 = has_int8 && (getauxval(AT_HWCAP2) & kBfloat16Bit);
  const bool has_matrices = has_bfloat16 && (getauxval(AT_HWCAP2) & kMatrixBit);
  if (has_matrices && IsAllowed(neon::kWithMatrices)) return neon::kWithMatrices;
  if (has_bfloat16 && IsAllowed(neon::kWithBfloat16)) return neon::kWithBfloat16;
  if (has_int8 && IsAllowed(neon::kWithInt8)) return neon::kWithInt8;
  return neon::kKernels;
#endif
}

}  // namespace

const Kernels& Active() {
  // No guard, which the child of a fork could find held. Threads that race here choose alike.
  static constinit std::atomic<const Kernels*> active = nullptr;
  const Kernels* kernels = active.load(std::memory_order_relaxed);
  if (!kernels) {
    kernels = &Choose();
    active.store(kernels, std::memory_order_relaxed);
  }
  return *kernels;
}

void CheckIsaSetting() {
  if (std::ranges::count(kNames, Cap()) == 0) {
    Throw(PTERUN_ERROR_INPUT, "PTERUN_ISA is '", Cap(), "', but must be one of ", kNames);
  }
}

}  // namespace pterun::simd
