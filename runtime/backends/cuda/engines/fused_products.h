// The operators that the GPU's passes write in place of products, and what they share.
#pragma once

#include "runtime/support/dtype.h"
#include "runtime/support/operators.h"

namespace pterun::cuda::fused {

// activation(clamp(factors * product + bias + residual, min, max)), where each may be none. The
// product and the residual broadcast. The shape is that of a view, to be used in the product's
// place.
#define PTERUN_EPILOGUE(n) \
  " factors" n " bias" n " residual" n " min" n " max" n " activation" n " shape" n
#define PTERUN_QUANTIZED_LAYER(n) " weight" n " scales" n PTERUN_EPILOGUE(n)

// Sorted by name.
inline constexpr Schema kOperators[] = {
    // Gives the (factors, bias) that do to a product what its bias and then this batch norm do.
    {"pterun::cuda_batch_norm_as_factors", "product_bias weight bias running_mean running_var eps"},
    // Unless it is transposed, the padding may be an amount before each axis and then one after
    // each.
    {"pterun::cuda_convolution",
     "input weight" PTERUN_EPILOGUE(
         "") " stride padding dilation transposed output_padding groups"},
    // The weight is [N, K].
    {"pterun::cuda_linear", "input weight" PTERUN_EPILOGUE("")},
    // These two give the weight in the layout that the kernels read best, and in the output's
    // dtype.
    // If it is so already they give a view. Of a batch of matrices, only the first is kept.
    {"pterun::cuda_pack_filter", "weight groups transposed", traits::kMayView},
    {"pterun::cuda_pack_matrix", "weight has_rows_of_outputs", traits::kMayView},
    // pterun::quantized_weight_linear, for as many layers on one input as the call has outputs.
    {"pterun::cuda_quantized_linear",
     "input in_features rounded_axes" PTERUN_QUANTIZED_LAYER("") PTERUN_QUANTIZED_LAYER("_2")
         PTERUN_QUANTIZED_LAYER("_3")},
};

#undef PTERUN_EPILOGUE
#undef PTERUN_QUANTIZED_LAYER

using Name = NameIn<kOperators>;
inline constexpr Name kBatchNormAsFactors = "pterun::cuda_batch_norm_as_factors";
inline constexpr Name kConvolution = "pterun::cuda_convolution";
inline constexpr Name kLinear = "pterun::cuda_linear";
inline constexpr Name kPackFilter = "pterun::cuda_pack_filter";
inline constexpr Name kPackMatrix = "pterun::cuda_pack_matrix";
inline constexpr Name kQuantizedLinear = "pterun::cuda_quantized_linear";

// Positions, from an epilogue's first argument.
enum { kFactors, kBias, kResidual, kMin, kMax, kActivation, kShape, kEpilogueInputs };

inline constexpr size_t kFirstLayer = PositionOf(kQuantizedLinear, "weight");
inline constexpr size_t kLayerInputs = PositionOf(kQuantizedLinear, "weight_2") - kFirstLayer;

// The dtypes whose products are summed in float32.
constexpr bool IsSummable(DType dtype) { return IsFloating(dtype) && dtype != PTERUN_FLOAT64; }

}  // namespace pterun::cuda::fused
