#pragma once

#include "kernels/core/convert.h"
#include "kernels/core/widest_vectors.h"

namespace pterun {

// In kChains chains, since one would wait for each addition in turn.
template <typename Sum, int kChains, typename Term>
Sum SumInChains(int64_t count, Term term) {
  Sum parts[kChains] = {}, rest = {};
  int64_t i = 0;
  for (; i + kChains <= count; i += kChains) {
#pragma GCC unroll 16
    for (int chain = 0; chain < kChains; ++chain) parts[chain] += term(i + chain);
  }
  for (; i < count; ++i) rest += term(i);
  for (int half = kChains / 2; half > 0; half /= 2) {
    for (int chain = 0; chain < half; ++chain) parts[chain] += parts[chain + half];
  }
  return rest + parts[0];
}

// Of term(i) for each i below `count`. The order depends on that alone.
template <typename Sum, typename Term>
Sum SumOf(int64_t count, const Term& term) {
  constexpr int kChains = 16;
  if constexpr (!ComplexNumber<Sum>) {
    if (count >= 2 * kChains) return OnWidestVectors<SumInChains<Sum, kChains, Term>>(count, term);
  }
  return SumInChains<Sum, 4>(count, term);
}

}  // namespace pterun
