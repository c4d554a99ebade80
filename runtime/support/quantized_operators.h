// Products whose weights stay quantized. No file contains these operators: backends write calls to
// them and the kernels library defines them. Their inputs begin like those of fused_operators.h.
#pragma once

#include "runtime/support/fused_operators.h"

namespace pterun::quantized {

// (weight, scales, depth) -> (packed weight, packed scales, each output's sum of scaled weights)
//
// The weight is int8 [N, taps..., depth], or uint8 [N, ceil(depth / 2)] that holds two 4-bit
// numbers in a byte, the low half first and each offset by 8. The scales are float32 or bfloat16,
// and [N or 1, blocks]. If there are several blocks, each is a multiple of 8 deep and there are no
// taps.
inline constexpr char kPack[] = "pterun::pack_quantized";

// As fused::kLinear, in float32. Its weight's sizes are [N, depth, blocks, bits of a weight].
inline constexpr char kLinear[] = "pterun::quantized_linear";

// From int8 to int8: round(clamp(factor * (input - zero point) * weight + bias, min, max)). The
// bias and the bounds are in the output's units. They take no residual and no activation.
inline constexpr char kInt8Linear[] = "pterun::int8_linear";
// In one group, or depthwise. Then the weight is from fused::kPackConvolution and holds the factor.
inline constexpr char kInt8Convolution[] = "pterun::int8_convolution";
// As fused::kSeparable.
inline constexpr char kInt8Separable[] = "pterun::int8_separable_convolution";

enum Input { kScales = int{fused::kShared}, kTotals, kShared };
enum LinearInput {
  // If not 0, the input is first rounded to int8, with a scale and a zero point chosen for each
  // slice that spans this many of its last axes.
  kRoundedAxes = int{kShared},
  kLinearInputs,
};
enum Int8Input { kFactor = int{kShared}, kZeroPoint, kInt8Inputs };
// The geometry follows, as fused::kConvolution has it.
inline constexpr int kInt8ConvolutionInputs =
    kInt8Inputs + (fused::kConvolutionInputs - fused::kStride);

}  // namespace pterun::quantized
