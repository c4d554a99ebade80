// Compiled once for each instruction set, as kernels.cc is.

#include "kernels/simd/functions.h"

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "hwy/contrib/math/math-inl.h"
#include "hwy/highway.h"

static_assert(HWY_TARGET == HWY_BASELINE_TARGETS);

HWY_BEFORE_NAMESPACE();
namespace pterun::simd::PTERUN_ISA {
namespace {

// clang-format off
#include "kernels/simd/vector-inl.h"
#include "kernels/simd/wide-inl.h"
#include "kernels/simd/math-inl.h"
#include "kernels/simd/wide_math-inl.h"
#include "kernels/simd/wide_erf-inl.h"
#include "kernels/simd/wide_map-inl.h"
// clang-format on

HWY_INLINE Vector Exp2(Vector x) {
  return hn::IfThenElse(hn::IsNaN(x), x, hn::Exp2(kFloats, Clamp(x, Splat(-151), Splat(128))));
}

constexpr bool kConvertsFloat16 = HWY_TARGET != HWY_SSE2;
constexpr hn::Rebind<hwy::float16_t, Floats> kFloat16s;
constexpr hn::Rebind<uint16_t, Floats> kShorts;

[[maybe_unused]] void WidenFloat16(float* to, const uint16_t* from, int64_t count) {
  ForEachVector(count, [&](int64_t i, int64_t lanes) PTERUN_INLINE_LAMBDA {
    const auto bits =
        lanes == kLanes ? hn::LoadU(kShorts, from + i) : hn::LoadN(kShorts, from + i, lanes);
    Store(hn::PromoteTo(kFloats, hn::BitCast(kFloat16s, bits)), to + i, lanes);
  });
}

[[maybe_unused]] void RoundToFloat16(uint16_t* to, const float* from, int64_t count) {
  ForEachVector(count, [&](int64_t i, int64_t lanes) PTERUN_INLINE_LAMBDA {
    const auto bits = hn::BitCast(kShorts, hn::DemoteTo(kFloat16s, Load(from + i, lanes)));
    lanes == kLanes ? hn::StoreU(bits, kShorts, to + i) : hn::StoreN(bits, kShorts, to + i, lanes);
  });
}

}  // namespace

extern constinit const Functions kFunctions = {
    .log = WideMap<Log>,
    .log1p = WideMap<Log1p>,
    .log2 = WideMap<Log2>,
    .log10 = WideMap<Log10>,
    .expm1 = WideMap<Expm1>,
    .sin = WideMap<Sin>,
    .cos = WideMap<Cos>,
    .tan = WideMap<Tan>,
    .asin = WideMap<Asin>,
    .acos = WideMap<Acos>,
    .atan = WideMap<Atan>,
    .sinh = WideMap<Sinh>,
    .cosh = WideMap<Cosh>,
    .asinh = WideMap<Asinh>,
    .acosh = WideMap<Acosh>,
    .atanh = WideMap<Atanh>,
    .erfc = WideMap<Erfc>,
    .erfinv = WideMap<InverseErf>,
    .power = WideMapOfTwo<Power>,
    .atan2 = WideMapOfTwo<Atan2>,
    .fmod = WideMapOfTwo<Fmod>,
    .exp2 = Map<Exp2>,
    .elu = Elu,
    .wide_exp = WideMap<WideExp>,
    .wide_tanh = WideMap<WideTanh>,
    .wide_sigmoid = WideMap<WideSigmoid>,
    .wide_erf = WideMap<WideErf>,
    .wide_gelu = WideMap<WideGelu>,
    .wide_gelu_tanh = WideMap<WideGeluTanh>,
    .widen_float16 = kConvertsFloat16 ? WidenFloat16 : nullptr,
    .round_to_float16 = kConvertsFloat16 ? RoundToFloat16 : nullptr,
};

}  // namespace pterun::simd::PTERUN_ISA
HWY_AFTER_NAMESPACE();
