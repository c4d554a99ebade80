// Operators that no file contains. The passes write calls to them and the kernels library defines
// them; a pass whose operator is not registered does nothing.
#pragma once

#include <cstdint>

namespace pterun::fused {

// (weight, bias?, scale?, shift?, mean, variance, epsilon) -> (weight, bias)
inline constexpr char kScaleByBatchNorm[] = "pterun::scale_by_batch_norm";

// (weight, groups) -> packed and (matrix [K, N]) -> packed. The layout is the kernels' own affair.
inline constexpr char kPackConvolution[] = "pterun::pack_convolution";
inline constexpr char kPackMatrix[] = "pterun::pack_matrix";

// Both compute activation(clamp(product + bias + residual, min, max)).
inline constexpr char kConvolution[] = "pterun::convolution";
inline constexpr char kLinear[] = "pterun::linear";

// The inputs that the two share. From kBias to kMax, each may be none.
enum Input { kInput, kPacked, kWeightSizes, kBias, kResidual, kMin, kMax, kActivation, kShared };
enum ConvolutionInput { kStride = int{kShared}, kPadding, kDilation, kGroups, kConvolutionInputs };
// kShape is none, or the sizes of a view of the result, to be returned in its place.
enum LinearInput { kShape = int{kShared}, kLinearInputs };

enum class Activation : int64_t { kNone, kGelu, kGeluTanh };

}  // namespace pterun::fused
