// Mathematical functions of dense arrays. `to` may be an input.
#pragma once

#include "kernels/simd/kernels.h"

namespace pterun::simd {

struct Functions {
  using Map = Kernels::Map;
  using MapOfTwo = void (*)(float* to, const float* first, const float* second, int64_t count);
  using WideMap = void (*)(double* to, const double* from, int64_t count);

  // These compute in float64, so that they round as the C library does. A model may well take the
  // floor of a logarithm.
  Map log, log1p, log2, log10, expm1;
  Map sin, cos, tan, asin, acos, atan;
  Map sinh, cosh, asinh, acosh, atanh;
  Map erfc, erfinv;
  MapOfTwo power, atan2;
  MapOfTwo fmod;  // Exact.

  Map exp2;  // Exact for integers.
  void (*elu)(float* to, const float* from, int64_t count, float alpha, float scale,
              float input_scale);

  // To a few units of the last place.
  WideMap wide_exp, wide_tanh, wide_sigmoid, wide_erf, wide_gelu, wide_gelu_tanh;

  // Null without the CPU's instructions. Rounding takes ties to even.
  void (*widen_float16)(float* to, const uint16_t* from, int64_t count);
  void (*round_to_float16)(uint16_t* to, const float* from, int64_t count);
};

inline const Functions& ActiveFunctions() { return *Active().functions; }

}  // namespace pterun::simd
