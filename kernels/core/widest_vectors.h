// Plain loops, which the compiler vectorizes once for each width of vector.
#pragma once

#include "kernels/simd/kernels.h"
#include "runtime/support/vector_targets.h"

namespace pterun {

// Gives kLoop(arguments...), with the same bits on every CPU. All that it calls is inlined, so it
// should not throw. With AVX-512, GCC would fuse some of a complex product's roundings.
template <auto kLoop, bool kIsComplex = false, typename... Arguments>
auto OnWidestVectors(Arguments... arguments) {
#ifdef __x86_64__
  const int lanes = simd::Active().lanes;
  if constexpr (!kIsComplex) {
    if (lanes == 16) return OnAvx512<kLoop>(arguments...);
  }
  if (lanes >= 8) return OnAvx2<kLoop>(arguments...);
#endif
  return kLoop(arguments...);
}

}  // namespace pterun
