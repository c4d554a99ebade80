// Gives kLoop(arguments...), as the compiler vectorizes it for an instruction set that the CPU must
// have. All that it calls is inlined.
#pragma once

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

}  // namespace pterun
