// Operators that no file contains. The passes write calls to them and the kernels library defines
// them; a pass whose operator is not registered does nothing.
#pragma once

#include <cstdint>

#include "runtime/support/dtype.h"

namespace pterun::fused {

// (bias?, scale?, shift?, mean, variance, epsilon) -> the (factors, bias) that do to a product what
// this bias and then this batch norm do
inline constexpr char kBatchNormAsFactors[] = "pterun::batch_norm_as_factors";

// Products on packed weights sum in float32. A packed tensor is declared float32, but what it holds
// is the kernels' own affair.
constexpr bool IsPackable(DType dtype) { return IsFloating(dtype) && dtype != PTERUN_FLOAT64; }

// The last input of each is the product's kAllowsBfloat16.
// (weight, groups, transposed, ...) -> packed
inline constexpr char kPackConvolution[] = "pterun::pack_convolution";
// (matrix, transposed, ...) -> packed. The matrix is [K, N], or [N, K] if transposed. Of a batch of
// matrices it takes the first.
inline constexpr char kPackMatrix[] = "pterun::pack_matrix";

// Both compute activation(clamp(product + bias + residual, min, max)), in the input's dtype. The
// product and the residual broadcast. The linear one takes [..., K] to [..., N].
inline constexpr char kConvolution[] = "pterun::convolution";
inline constexpr char kLinear[] = "pterun::linear";

// The inputs that all products share. From kBias on, each may be none. The activation is the steps
// of a chain of one input.
enum Input { kInput, kPacked, kWeightSizes, kBias, kResidual, kMin, kMax, kActivation, kShared };
// Whether the factors may be rounded to bfloat16.
inline constexpr int kAllowsBfloat16 = kShared;
enum ConvolutionInput {
  kAllowsWinograd = kAllowsBfloat16 + 1,
  // None, or what each channel of the product is multiplied by before the bias. Not if transposed.
  kFactors,
  // In the order that ATen's convolution has them. Unless it is transposed, the padding may also be
  // an amount before each axis and then one after each.
  kStride,
  kPadding,
  kDilation,
  kTransposed,
  kOutputPadding,
  kGroups,
  kConvolutionInputs
};
// kShape is none, or the sizes of a view of the product, to be used in its place.
enum LinearInput { kShape = kAllowsBfloat16 + 1, kLinearInputs };

// Convolutions in a row, each in one group or depthwise: the inputs of one after those of another,
// and then nones. Each names the first's input as its own. Only the last may have a residual.
inline constexpr char kSeparable[] = "pterun::separable_convolution";
inline constexpr int kSeparableLayers = 3;

// softmax(scale query key + mask) value, in float32, from [..., M, D], [..., D, N] and [..., N, E]
// to [B, M, E]. The leading axes of each operand count as one, of size B.
inline constexpr char kAttention[] = "pterun::attention";
enum AttentionInput {
  kQuery,
  kKey,
  kValue,
  kKeysAreRows,  // Whether the key is [..., N, D] instead.
  kScoreShape,   // None, or [..., M, N]: the view of the scores that the mask broadcasts to.
  kMask,         // May be none.
  kScale,
  kZeroIfHidden,  // Whether a row of scores that are all -inf gives zeros, in place of NaN.
  kInBfloat16,    // As kAllowsBfloat16.
  kAttentionInputs
};

}  // namespace pterun::fused
