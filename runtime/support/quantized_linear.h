// A linear layer whose weights stay quantized. No file contains these operators: backends write
// calls to them and the kernels library defines them.
#pragma once

namespace pterun::quantized_linear {

// (weight, scales, depth) -> (packed weight: int32, packed scales: the dtype of `scales`)
//
// The weight is int8 [N, depth], or uint8 [N, ceil(depth / 2)] that holds two 4-bit numbers in a
// byte, the low half first and each offset by 8. The scales are float32 or bfloat16, and [N or 1,
// blocks]. If there are several blocks, each is a multiple of 8 deep.
inline constexpr char kPack[] = "pterun::pack_quantized_linear";

// clamp(input weight^T + bias, min, max), on a float32 input of shape [..., depth].
inline constexpr char kProduct[] = "pterun::quantized_linear";

enum Input {
  kInput,
  kPackedWeight,
  kPackedScales,
  kLayout,  // [N, depth, blocks, bits of a weight]
  kBias,    // This and the bounds may be none.
  kMin,
  kMax,
  // If not 0, the input is first rounded to int8, with a scale and a zero point chosen for each
  // slice that spans this many of its last axes.
  kRoundedAxes,
  kInputs,
};

}  // namespace pterun::quantized_linear
