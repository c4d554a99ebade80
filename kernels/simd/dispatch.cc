#include <algorithm>
#include <array>
#include <cstdlib>
#include <string_view>

#include "kernels/simd/kernels.h"
#include "runtime/support/error.h"

namespace pterun::simd {

// Each is defined by one compilation of kernels.cc.
namespace avx512 {
extern const Kernels kKernels;
}
namespace avx2 {
extern const Kernels kKernels;
}
namespace baseline {
extern const Kernels kKernels;
}
namespace neon {
extern const Kernels kKernels;
}

namespace {

// Every name is accepted on every CPU, so that one setting can serve a mixed fleet.
constexpr std::array<std::string_view, 4> kNames = {"avx512", "avx2", "neon", "baseline"};

std::string_view Cap() {
  const char* setting = std::getenv("PTERUN_ISA");
  return setting && *setting ? setting : kNames[0];
}

const Kernels& Choose() {
#ifdef __x86_64__
  // These checks include the operating system's support for the registers.
  __builtin_cpu_init();
  const bool has_avx2 = __builtin_cpu_supports("x86-64-v3");
  const bool has_avx512 = __builtin_cpu_supports("x86-64-v4");
  if (has_avx512 && Cap() == "avx512") return avx512::kKernels;
  if (has_avx2 && (Cap() == "avx512" || Cap() == "avx2")) return avx2::kKernels;
  return baseline::kKernels;
#else
  return neon::kKernels;
#endif
}

}  // namespace

const Kernels& Active() {
  static const Kernels& kernels = Choose();
  return kernels;
}

void CheckIsaSetting() {
  if (std::ranges::count(kNames, Cap()) == 0) {
    Throw(PTERUN_ERROR_INPUT, "PTERUN_ISA is '", Cap(), "', but must be one of ", kNames);
  }
}

}  // namespace pterun::simd
