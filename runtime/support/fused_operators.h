// Operators that no file contains. The passes write calls to them and the kernels library defines
// them; a pass whose operator is not registered does nothing.
#pragma once

#include <cstdint>

#include "runtime/support/dtype.h"

namespace pterun::fused {

// (weight, bias?, scale?, shift?, mean, variance, epsilon) -> (weight, bias)
inline constexpr char kScaleByBatchNorm[] = "pterun::scale_by_batch_norm";

// Packed weights are float32, and products on them compute in it. The layout is the kernels' own
// affair.
constexpr bool IsPackable(DType dtype) { return IsFloating(dtype) && dtype != PTERUN_FLOAT64; }

// (weight, groups, transposed) -> packed
inline constexpr char kPackConvolution[] = "pterun::pack_convolution";
// (matrix, transposed) -> packed. The matrix is [K, N], or [N, K] if transposed. Of a batch of
// matrices it takes the first.
inline constexpr char kPackMatrix[] = "pterun::pack_matrix";

// Both compute activation(clamp(product + bias + residual, min, max)), in the input's dtype. The
// product and the residual broadcast. The linear one takes [..., K] to [..., N].
inline constexpr char kConvolution[] = "pterun::convolution";
inline constexpr char kLinear[] = "pterun::linear";

// The inputs that the two share. From kBias to kMax, each may be none.
enum Input { kInput, kPacked, kWeightSizes, kBias, kResidual, kMin, kMax, kActivation, kShared };
// In the order that ATen's convolution has them.
enum ConvolutionInput {
  kStride = int{kShared},
  kPadding,
  kDilation,
  kTransposed,
  kOutputPadding,
  kGroups,
  kConvolutionInputs
};
// kShape is none, or the sizes of a view of the product, to be used in its place.
enum LinearInput { kShape = int{kShared}, kLinearInputs };

// softmax(scale query key + mask) value, in float32, on [B, M, D], [B, D, N] and [B, N, E].
inline constexpr char kAttention[] = "pterun::attention";
enum AttentionInput {
  kQuery,
  kKey,
  kValue,
  kScoreShape,  // None, or [..., M, N]: the view of the scores that the mask broadcasts to.
  kMask,        // May be none.
  kScale,
  kZeroIfHidden,  // Whether a row of scores that are all -inf gives zeros, in place of NaN.
  kAttentionInputs
};

enum class Activation : int64_t { kNone, kGelu, kGeluTanh };

}  // namespace pterun::fused
