// The CPU's own operators, for its passes in kernels/passes. A pass whose operator is not
// registered does nothing. They are private to this library, but check their arguments: a file can
// name them.
#pragma once

#include "runtime/support/dtype.h"
#include "runtime/support/operators.h"

namespace pterun {
namespace cpu {

// What all products begin with. From the bias on, each may be none. The activation is the steps of
// a chain of one input. In a separable convolution each layer's names end in a suffix.
#define PTERUN_PRODUCT(n)                                                           \
  "input" n " packed" n " weight_sizes" n " bias" n " residual" n " min" n " max" n \
  " activatio"                                                                      \
  "n" n
// As ATen's convolution has it. Unless it is transposed, the padding may also be an amount before
// each axis and then one after each.
#define PTERUN_GEOMETRY(n) \
  " stride" n " padding" n " dilation" n " transposed" n " output_padding" n " groups" n " "
// The factors are none, or multiply each channel of the product before the bias. Not if transposed.
// The balance is none, or from pterun::balance_weights.
#define PTERUN_CONVOLUTION(n) \
  PTERUN_PRODUCT(n)           \
  " allows_bfloat16" n " allows_winograd" n " factors" n " balance" n PTERUN_GEOMETRY(n)
#define PTERUN_SCALED_PRODUCT(n) PTERUN_PRODUCT(n) " scales" n " totals" n " "
#define PTERUN_INT8_PRODUCT(n) PTERUN_SCALED_PRODUCT(n) "factor" n " zero_point" n
#define PTERUN_INT8_CONVOLUTION(n) PTERUN_INT8_PRODUCT(n) PTERUN_GEOMETRY(n)

// Sorted by name. A packed tensor is declared float32, whatever it holds.
inline constexpr Schema kOperators[] = {
    // Gives the (weight, factors, bias) of one convolution that is the sum of several, whose
    // windows have one middle. A weight that is none stands for the input itself.
    {"pterun::add_filters", "weights factors biases sizes"},
    // Gives the table that lets a product on these weights pair its terms. It is empty if they do
    // not suit. The sizes are [taps, depth, columns].
    {"pterun::balance_weights", "packed sizes allows_bfloat16 stored_as"},
    // Gives [centres, factors, shifts] for pterun::scale_channels.
    {"pterun::batch_norm_as_table", "weight bias running_mean running_var eps"},
    // bmm in float32, by a weight from pterun::pack_matrices.
    {"pterun::batched_product", "input packed weight_sizes"},
    // activation(clamp(product + bias + residual, min, max)), in the input's dtype. The product and
    // the residual broadcast.
    {"pterun::convolution", PTERUN_CONVOLUTION("")},
    // The accumulator after the last step of a chain. The inputs broadcast. They and the result are
    // float32, int8, uint8 or bool. The steps are a list of numbers, three for each. The last two
    // may be none, and change only the layout: whether it is wanted row-major, and in which order
    // of axes if no input decides.
    {"pterun::elementwise", "inputs steps prefers_rows order"},
    // The 256 values of int8, in the order of their bits.
    {"pterun::every_byte", ""},
    // bmm(input, table[index]), or with the table on the left. The table is [E, R, C]. The sums go
    // over R; or over C, and then a batch may have several experts, side by side.
    {"pterun::expert_product", "input table index sums_columns table_is_left"},
    // Gives the (factors, bias) that do to a product what its own do, and then a batch norm. After
    // the first, each may be none, and each of the norm's may be one number for all channels.
    {"pterun::fold_scaling",
     "channels product_factors product_bias weight bias running_mean running_var eps"},
    // A pointwise pterun::convolution of input * gate, in float32. The gate is of one pixel.
    {"pterun::gated_convolution", PTERUN_CONVOLUTION("") "gate"},
    // As pterun::int8_linear, and not transposed. A depthwise weight is from
    // pterun::pack_int8_depthwise, and holds the scales, the bias and the factor.
    {"pterun::int8_convolution", PTERUN_INT8_CONVOLUTION("")},
    // pterun::requantizing_linear, packed. It takes no residual and no activation.
    {"pterun::int8_linear", PTERUN_INT8_PRODUCT("")},
    // The mean of the dequantized input over its axes from 2 on, in float32.
    {"pterun::int8_mean", "input scale zero_point keepdim"},
    // As pterun::separable_convolution.
    {"pterun::int8_separable_convolution",
     PTERUN_INT8_CONVOLUTION("") PTERUN_INT8_CONVOLUTION("_2") PTERUN_INT8_CONVOLUTION("_3")},
    // cat of int8. Each part's table is none, or says what each of pterun::every_byte becomes.
    {"pterun::join_by_tables", "parts dim tables"},
    // As pterun::convolution, from [..., K] to [..., N]. The shape is none, or the sizes of a view
    // of the product, to be used in its place. The last is the packing's.
    {"pterun::linear", PTERUN_PRODUCT("") " allows_bfloat16 shape factors balance stored_as"},
    // The first with the second, which broadcasts, in a part of it. The cuts lead to that part, and
    // are four ints each: axis, start, end and step. A step of 0 selects the start.
    {"pterun::overwrite", "self src cuts"},
    {"pterun::pack_convolution", "weight groups transposed allows_bfloat16"},
    {"pterun::pack_int8_depthwise", "weight scales bias factor zero_point"},
    {"pterun::pack_matrices", "weight"},
    // The weight is [K, N], or [N, K] if transposed. Of a batch of matrices it takes the first. The
    // last is none, or a dtype that holds every element exactly.
    {"pterun::pack_matrix", "weight transposed allows_bfloat16 stored_as"},
    // Gives (packed weight, packed scales, each output's sum of scaled weights). The weight and the
    // scales are as pterun::quantized_weight_linear or pterun::requantizing_convolution has them.
    {"pterun::pack_quantized", "weight scales depth groups"},
    // pterun::quantized_weight_linear, packed. The weight's sizes are [N, depth, blocks, bits].
    {"pterun::quantized_linear", PTERUN_SCALED_PRODUCT("") "rounded_axes"},
    // Two or three of those, with no residual, that round their input alike and once. Each gives an
    // output, unless the gate is the steps of a chain over two on int4 weights, which gives just
    // one.
    {"pterun::quantized_linears", PTERUN_SCALED_PRODUCT("") PTERUN_SCALED_PRODUCT("_2")
                                      PTERUN_SCALED_PRODUCT("_3") "rounded_axes gate"},
    // See runtime/toolkit/rms_norm.h.
    {"pterun::rms_norm", "input weight eps"},
    // input * cos + cat([-second half, first half]) * sin, along the last axis.
    {"pterun::rotate_halves", "input cos sin"},
    // (x * cos - y * sin, x * sin + y * cos) for each pair (x, y) along the last axis. The shape is
    // none, or a view of either of the two results that ends in 1.
    {"pterun::rotate_pairs", "input cos sin half_shape"},
    // clamp((cat(parts, 1) - centres) * factors + shifts, min, max), by channels, in float32.
    {"pterun::scale_channels", "parts table min max"},
    // Convolutions in a row, each in one group or depthwise, and then nones. Each names the first's
    // input as its own. Only the last may have a residual.
    {"pterun::separable_convolution",
     PTERUN_CONVOLUTION("") PTERUN_CONVOLUTION("_2") PTERUN_CONVOLUTION("_3")},
    // sum(self * self, dim, keepdim), in float32.
    {"pterun::sum_of_squares", "self dim keepdim"},
    // Circular padding of one to three axes, by amounts like those of reflection_pad2d.
    {"pterun::wrap_edges", "self padding"},
};

#undef PTERUN_PRODUCT
#undef PTERUN_GEOMETRY
#undef PTERUN_CONVOLUTION
#undef PTERUN_SCALED_PRODUCT
#undef PTERUN_INT8_PRODUCT
#undef PTERUN_INT8_CONVOLUTION

}  // namespace cpu

// A standard operator, or one of the CPU's.
using CpuOperatorName = NameIn<standard::kOperators, cpu::kOperators>;

// The rest gives the kernels the arguments' positions as constants.

namespace fused {

inline constexpr CpuOperatorName kAddFilters = "pterun::add_filters";
inline constexpr CpuOperatorName kAttention = "pterun::attention";
inline constexpr CpuOperatorName kBalanceWeights = "pterun::balance_weights";
inline constexpr CpuOperatorName kBatchNormAsTable = "pterun::batch_norm_as_table";
inline constexpr CpuOperatorName kBatchedProduct = "pterun::batched_product";
inline constexpr CpuOperatorName kConvolution = "pterun::convolution";
inline constexpr CpuOperatorName kElementwise = "pterun::elementwise";
inline constexpr CpuOperatorName kExpertProduct = "pterun::expert_product";
inline constexpr CpuOperatorName kFoldScaling = "pterun::fold_scaling";
inline constexpr CpuOperatorName kGatedConvolution = "pterun::gated_convolution";
inline constexpr CpuOperatorName kLinear = "pterun::linear";
inline constexpr CpuOperatorName kOverwrite = "pterun::overwrite";
inline constexpr CpuOperatorName kPackConvolution = "pterun::pack_convolution";
inline constexpr CpuOperatorName kPackMatrices = "pterun::pack_matrices";
inline constexpr CpuOperatorName kPackMatrix = "pterun::pack_matrix";
inline constexpr CpuOperatorName kRmsNorm = "pterun::rms_norm";
inline constexpr CpuOperatorName kRotateHalves = "pterun::rotate_halves";
inline constexpr CpuOperatorName kRotatePairs = "pterun::rotate_pairs";
inline constexpr CpuOperatorName kScaleChannels = "pterun::scale_channels";
inline constexpr CpuOperatorName kSeparable = "pterun::separable_convolution";
inline constexpr CpuOperatorName kSumOfSquares = "pterun::sum_of_squares";
inline constexpr CpuOperatorName kWrapEdges = "pterun::wrap_edges";

// Products on packed weights sum in float32.
constexpr bool IsPackable(DType dtype) { return IsFloating(dtype) && dtype != PTERUN_FLOAT64; }

// An expert's sizes must be whole vectors on every CPU.
inline constexpr int64_t kExpertUnit = 16;

inline constexpr int kSeparableLayers = kSeparable.input_count / kConvolution.input_count;

enum Position {
  kInput = PositionOf(kLinear, "input"),
  kPacked = PositionOf(kLinear, "packed"),
  kWeightSizes = PositionOf(kLinear, "weight_sizes"),
  kBias = PositionOf(kLinear, "bias"),
  kResidual = PositionOf(kLinear, "residual"),
  kMin = PositionOf(kLinear, "min"),
  kMax = PositionOf(kLinear, "max"),
  kActivation = PositionOf(kLinear, "activation"),
  kAllowsBfloat16 = PositionOf(kLinear, "allows_bfloat16"),
  kShape = PositionOf(kLinear, "shape"),
  kStoredAs = PositionOf(kLinear, "stored_as"),

  kAllowsWinograd = PositionOf(kConvolution, "allows_winograd"),
  kFactors = PositionOf(kConvolution, "factors"),
  kBalance = PositionOf(kConvolution, "balance"),
  kStride = PositionOf(kConvolution, "stride"),
  kTransposed = PositionOf(kConvolution, "transposed"),
  kConvolutionInputs = kConvolution.input_count,
  kGate = PositionOf(kGatedConvolution, "gate"),

  kQuery = PositionOf(kAttention, "query"),
  kKey = PositionOf(kAttention, "key"),
  kValue = PositionOf(kAttention, "value"),
  kKeysAreRows = PositionOf(kAttention, "keys_are_rows"),
  kScoreShape = PositionOf(kAttention, "score_shape"),
  kMask = PositionOf(kAttention, "mask"),
  kScale = PositionOf(kAttention, "scale"),
  kZeroIfHidden = PositionOf(kAttention, "zero_if_hidden"),
  kInBfloat16 = PositionOf(kAttention, "allows_bfloat16"),
};
static_assert(kFactors == PositionOf(kLinear, "factors"));
static_assert(kBalance == PositionOf(kLinear, "balance"));
static_assert(kAllowsBfloat16 == PositionOf(kConvolution, "allows_bfloat16"));

}  // namespace fused

namespace quantized {

inline constexpr CpuOperatorName kEveryByte = "pterun::every_byte";
inline constexpr CpuOperatorName kInt8Convolution = "pterun::int8_convolution";
inline constexpr CpuOperatorName kInt8Linear = "pterun::int8_linear";
inline constexpr CpuOperatorName kInt8Mean = "pterun::int8_mean";
inline constexpr CpuOperatorName kInt8Separable = "pterun::int8_separable_convolution";
inline constexpr CpuOperatorName kJoinByTables = "pterun::join_by_tables";
inline constexpr CpuOperatorName kLinear = "pterun::quantized_linear";
inline constexpr CpuOperatorName kLinears = "pterun::quantized_linears";
inline constexpr CpuOperatorName kPack = "pterun::pack_quantized";
inline constexpr CpuOperatorName kPackDepthwise = "pterun::pack_int8_depthwise";

inline constexpr size_t kMostSiblings = 3;
// int4 weights have kernels of their own if their blocks are a multiple of this long.
inline constexpr int64_t kInt4Group = 32;

enum Position {
  kScales = PositionOf(kLinear, "scales"),
  kTotals = PositionOf(kLinear, "totals"),
  kRoundedAxes = PositionOf(kLinear, "rounded_axes"),

  kSiblingInputs = PositionOf(kLinears, "input_2"),
  kSharedRoundedAxes = PositionOf(kLinears, "rounded_axes"),
  kGate = PositionOf(kLinears, "gate"),

  kFactor = PositionOf(kInt8Linear, "factor"),
  kZeroPoint = PositionOf(kInt8Linear, "zero_point"),
  kInt8Inputs = kInt8Linear.input_count,  // A convolution's geometry follows.
  kInt8ConvolutionInputs = kInt8Convolution.input_count,
};
static_assert(kScales == PositionOf(kInt8Linear, "scales"));
static_assert(kTotals == PositionOf(kInt8Linear, "totals"));

}  // namespace quantized
}  // namespace pterun
