// Plain loops, which the compiler vectorizes once for each width of vector.
#pragma once

#include "kernels/simd/kernels.h"

namespace pterun {

#ifdef __x86_64__
template <auto kLoop, typename... Arguments>
[[gnu::flatten, gnu::target("avx2")]] auto OnAvx2(Arguments... arguments) {
  return kLoop(arguments...);
}
template <auto kLoop, typename... Arguments>
[[gnu::flatten, gnu::target("avx512bw,avx512dq,avx512vl")]] auto OnAvx512(Arguments... arguments) {
  return kLoop(arguments...);
}
#endif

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
